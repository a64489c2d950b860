// Batch norm and group norm in one or two launches; see kernels/channel_norm.cl.
#pragma once

#include "engines/reduce/reduce.h"

namespace ocl {

// The gradients of a normalisation's weight and bias, from its result's gradient, its input, the
// reciprocal deviation and, if it has one, the mean.
constexpr Reduction kNormSums{
    .kind = Reduction::sum_pair, .term = "x0 * (x1 - x3) * x2", .second_term = "x0"};

// The kernel's tensors. All but x, means and rstds are optional, and with dy the pass is backward.
struct Normalization {
  at::Tensor x, dy, weight, bias, out, means, rstds, firsts, seconds;
  int64_t groups = 0;  // in each image. With none, each channel is one, over the whole batch
  double eps = 0, momentum = 0;
};

// Returns false, having done nothing, for a schedule, a layout or dtypes that it does not serve.
bool try_channel_norm(const Normalization& norm);

}  // namespace ocl
