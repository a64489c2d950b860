// What sparse tensors need in order to pass through the dispatcher.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace ocl {

// Whether it is COO or has one of the compressed layouts.
bool is_any_sparse(const at::Tensor& tensor);

// The CPU's dispatch key for the sparse layout among `keys`.
c10::DispatchKey sparse_cpu_key(c10::DispatchKeySet keys);

// Runs the function that PyTorch registers for sparse CPU tensors on ours. That is right where it
// only checks arguments and calls other operators on the indices and the values.
void as_for_sparse_cpu(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                       torch::jit::Stack* stack);

// Gives `out` the shape, the indices and the values of a new sparse tensor, without copying them.
void take_members(const at::Tensor& out, const at::Tensor& result);

}  // namespace ocl
