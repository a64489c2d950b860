// Copies that the pointwise engine would make slowly.
#pragma once

#include <ATen/TensorIterator.h>

#include "launch/variant.h"

namespace ocl {

// Copies many small tensors into `out`, as `cat` does, in few launches. Gives `copy` each tensor
// that it does not take itself, with its place in `out`.
void join(const at::Tensor& out, c10::ArrayRef<at::Tensor> tensors, int64_t dim,
          c10::function_ref<void(const at::Tensor& to, const at::Tensor& from)> copy);

// Performs a copy between two tensors that are contiguous in different dimensions, in tiles, so
// that both are walked in order. Returns false, having done nothing, for any other copy.
bool try_transpose(at::TensorIteratorBase& copy);

}  // namespace ocl
