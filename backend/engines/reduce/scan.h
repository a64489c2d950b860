// The scan engine: running totals along one dimension.
#pragma once

#include "launch/variant.h"

namespace ocl {

enum class Scan { sum, product, log_sum_exp, max, min };

// The tensors are contiguous [outer, length, inner], with elements; `out` may be `in`. The extremes
// also give the index of their last occurrence.
void scan(Scan kind, const at::Tensor& out, const at::Tensor& in, const at::Tensor& indices = {});

}  // namespace ocl
