// How the gpu schedule's teams share out the rows of contiguous tensors.
#pragma once

#include "launch/variant.h"

namespace ocl {

// A team with fewer members reads too little of each line at a time, unless it takes vectors.
constexpr int64_t kWave = 32;

// Prepares the variant for rows along the middle of [outer, length, inner], none of which is 0.
// Call it inside Variant::fit. `tensors` are all that the kernel takes or gives by the row; some
// may be undefined.
TeamRows share_rows(Variant& variant, int64_t outer, int64_t length, int64_t inner,
                    at::TensorList tensors);

// Whether a GPU can move the tensor's first four elements at once, or it is undefined.
bool starts_aligned(const at::Tensor& tensor);

// The `magic` of kernels that divide numbers below 4,096 by a size of at most 256.
constexpr uint32_t small_divisor(int64_t size) { return ceil_div(1 << 20, size); }

}  // namespace ocl
