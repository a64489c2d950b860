// The sorting engine. It is stable, and puts NaN above every number.
#pragma once

#include "launch/variant.h"

namespace ocl {

// The first `keep` values of each row of a contiguous matrix, in order, and their int64 indices.
std::pair<at::Tensor, at::Tensor> sorted(const at::Tensor& rows, bool descending, int64_t keep);

}  // namespace ocl
