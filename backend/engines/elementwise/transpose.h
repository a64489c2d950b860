#pragma once

#include <ATen/TensorIterator.h>

namespace ocl {

// Performs a copy between two tensors that are contiguous in different dimensions, in tiles, so
// that both are walked in order. Returns false, having done nothing, for any other copy.
bool try_transpose(at::TensorIteratorBase& copy);

}  // namespace ocl
