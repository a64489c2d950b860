// Sparse tensors as the results of operators.
#pragma once

#include <ATen/core/Tensor.h>

namespace ocl {

// Whether it is COO or has one of the compressed layouts.
bool is_any_sparse(const at::Tensor& tensor);

// Gives `out` the shape, the indices and the values of a new sparse tensor, without copying them.
void take_members(const at::Tensor& out, const at::Tensor& result);

}  // namespace ocl
