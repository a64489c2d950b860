// Steps that the normalisations share.
#pragma once

#include "engines/elementwise/pointwise.h"
#include "engines/reduce/channel_norm.h"

namespace ocl {

constexpr Pointwise kInvertDeviation{
    .inputs = "variance", .scalars = "eps", .floating = "1 / sqrt(variance + eps)"};
constexpr Pointwise kNormalize{.inputs = "x mean scale bias",
                               .floating = "(x - mean) * scale + bias"};

}  // namespace ocl
