// Arithmetic on coordinates, where the last bit decides a bin, a count of samples or whether a box
// is kept. It rounds as the host does.
#include "common/number.cl"

#pragma OPENCL FP_CONTRACT OFF

// OpenCL allows a division to be 2.5 units off, which one step of Newton's method removes.
INLINE real divided(real a, real b) {
  real rough = a / b, error = fma(-rough, b, a) / b;
  return isfinite(error) ? rough + error : rough;
}

// A NaN gives `low`.
INLINE int clamped(real x, int low, int high) { return x > low ? (x < high ? (int)x : high) : low; }
