// Steps that the normalisations share.
#pragma once

#include "engines/elementwise/pointwise.h"
#include "engines/reduce/reduce.h"

namespace ocl {

constexpr Pointwise kInvertDeviation{
    .inputs = "variance", .scalars = "eps", .floating = "1 / sqrt(variance + eps)"};
constexpr Pointwise kNormalize{.inputs = "x mean scale bias",
                               .floating = "(x - mean) * scale + bias"};

// The gradients of a normalisation's weight and bias, from its result's gradient, its input, the
// reciprocal deviation and, if it has one, the mean.
constexpr Reduction kNormSums{
    .kind = Reduction::sum_pair, .term = "x0 * (x1 - x3) * x2", .second_term = "x0"};

}  // namespace ocl
