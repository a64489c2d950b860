// What the gpu schedule's depthwise kernels share. A strip is ROWS outputs, one above the other.
// For each column of the filter's TAPS rows, it loads SPAN pixels for ROWS * TAPS multiply-adds.
#include "common/extent.cl"

#define SPAN ((ROWS - 1) * STEP + TAPS)
#define SPAN_ROW(filter, i) (ROWS > 1 ? i : i * filter.dilation[0])
