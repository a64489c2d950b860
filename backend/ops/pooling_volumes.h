// What pooling.cpp takes from the pooling of volumes.
#pragma once

#include "ops/layout.h"

namespace ocl::ops {

// Over the last `dims` dimensions. A list has one number for each, or one for all.
struct Windows {
  int dims;
  at::IntArrayRef size = {};  // none: the windows adapt to the input and the output
  List stride = {}, padding = {}, dilation = {};
  bool count_padding = false;
  std::optional<int64_t> divisor = {};
  at::Tensor samples = {};  // fractional pooling's, for each plane and dimension
};

void average_into(const Windows& windows, Tensor self, Tensor out);

// For pooling over the last `dims` dimensions.
void check_pooled_gradient(int dims, Tensor grad, Tensor input, Tensor indices = {});

}  // namespace ocl::ops
