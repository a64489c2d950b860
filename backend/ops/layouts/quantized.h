// What the files for quantized tensors share.
#pragma once

#include "ops/layout.h"

namespace ocl::ops {

// Raises for a dtype that packs several elements in a byte.
void check_whole_bytes(at::ScalarType dtype);

// A quantized tensor's memory, on any device, as a tensor of its integers.
at::Tensor integers_of(Tensor quantized);

}  // namespace ocl::ops
