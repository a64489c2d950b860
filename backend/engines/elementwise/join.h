// Copies many small tensors to their places in a joined one, in few launches.
#pragma once

#include "launch/variant.h"

namespace ocl {

// Gives `copy` each tensor that it does not take itself, with its place in `out`.
void join(const at::Tensor& out, c10::ArrayRef<at::Tensor> tensors, int64_t dim,
          c10::function_ref<void(const at::Tensor& to, const at::Tensor& from)> copy);

}  // namespace ocl
