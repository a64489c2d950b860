// Arithmetic on coordinates, where the last bit decides a bin, a count of samples or whether a box
// is kept. It rounds as the host does.
#include "common/number.cl"

#pragma OPENCL FP_CONTRACT OFF

// A NaN gives `low`.
INLINE int clamped(real x, int low, int high) { return x > low ? (x < high ? (int)x : high) : low; }
