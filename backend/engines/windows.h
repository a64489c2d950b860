// Pooling over windows in up to three dimensions, for what kernels/pooling.cl does not cover.
#pragma once

#include "engines/variant.h"

namespace ocl {

// Over the last `dims` dimensions. A list has one number for each, or one for all.
struct Windows {
  int dims;
  at::IntArrayRef size = {};  // none: the windows adapt to the input and the output
  at::IntArrayRef stride = {}, padding = {}, dilation = {};
  bool count_padding = false;
  std::optional<int64_t> divisor = {};
  at::Tensor samples = {};  // fractional pooling's, for each plane and dimension

  // The tensors are contiguous. An index is a place within its plane.
  void max(const at::Tensor& in, const at::Tensor& out, const at::Tensor& indices) const;
  void max_backward(const at::Tensor& dx, const at::Tensor& dy, const at::Tensor& indices) const;
  void average(const at::Tensor& in, const at::Tensor& out) const;
  void average_backward(const at::Tensor& dx, const at::Tensor& dy) const;
};

}  // namespace ocl
