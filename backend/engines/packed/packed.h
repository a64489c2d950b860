// Products with weights that are stored as levels of 8 or 4 bits, and their scales.
#pragma once

#include "launch/variant.h"

namespace ocl {

// `width` columns of `depth` weights. The caller has checked the tensors' dtypes and sizes.
struct PackedWeight {
  // Each is described in its file in kernels/packed.
  enum Format { int8, int4, table } format;
  int64_t width, depth;
  at::Tensor levels, scales;
  int64_t block = 128;  // the levels that share a scale: a power of two, from 32 on

  // For `table`: what the levels stand for, and the parts of nested scales.
  at::Tensor values, scale_levels, scale_values, scale_mean;
};

// x[rows, depth] times the weight, plus a bias of x's dtype if it is defined. Few rows read the
// levels directly, and for more, a bounded number of columns is unpacked at a time.
at::Tensor multiply_packed(const at::Tensor& x, PackedWeight weight, const at::Tensor& bias = {});

// An unpacked weight may be too large for float16 although the product is not. Its scales are then
// divided by a number, and the product is multiplied by it. For any other weight that number is 1.
class Headroom {
 public:
  // No weight is more than `reach` times the largest scale.
  Headroom(at::ScalarType dtype, const at::Tensor& scales, double reach);

  at::Tensor shrunk(const at::Tensor& tensor, at::ScalarType dtype = at::kFloat) const;
  void restore(const at::Tensor& product) const;  // which is contiguous

 private:
  at::Tensor divisor_;  // undefined for other dtypes
};

// All of a 4-bit weight, as one line.
at::Tensor unpack(PackedWeight weight, at::ScalarType dtype);

}  // namespace ocl
