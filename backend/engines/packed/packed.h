// Matmuls with weights that are stored as levels of 8 or 4 bits, and their scales.
#pragma once

#include "launch/variant.h"

namespace ocl {

// `width` columns of `depth` weights. The caller has checked the tensors' dtypes and sizes.
struct PackedWeight {
  // Each is described in its file in kernels/packed.
  enum Format { int8, int4, table, gptq } format;
  int64_t width, depth;
  at::Tensor levels, scales;
  int64_t block = 128;  // the levels that share a scale: a power of two, from 32 on

  // For `table`: what the levels stand for, and the parts of nested scales.
  at::Tensor values, scale_levels, scale_values, scale_mean;

  // For `gptq`, which has no blocks: each group's zeros, and each row's group.
  at::Tensor zeros, groups;
};

// x[rows, depth] times the weight, plus a bias of x's dtype if it is defined, which for GPTQ it
// is not. Few rows read the levels directly, and for more, a bounded number of columns is unpacked
// at a time.
at::Tensor multiply_packed(const at::Tensor& x, PackedWeight weight, const at::Tensor& bias = {});

// All of a `table` weight, as one line.
at::Tensor unpack(PackedWeight weight, at::ScalarType dtype);

}  // namespace ocl
