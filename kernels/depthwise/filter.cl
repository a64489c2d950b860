// What the gpu schedule's depthwise kernels share. A strip is ROWS outputs, one above the other.
// For each column of the filter's TAPS rows, it loads SPAN pixels for ROWS * TAPS multiply-adds.
//
// The host defines:
//   ROWS   a strip's outputs
//   TAPS   the filter's rows
//   STEP   the stride between a strip's outputs
#include "common/extent.cl"

enum { SPAN = (ROWS - 1) * STEP + TAPS };

// How many rows apart those pixels are.
INLINE int span_step(const DepthwiseFilter* f) { return ROWS > 1 ? 1 : f->dilation[0]; }
