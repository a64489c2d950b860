// The host's side of kernels/common/piece.cl.
#pragma once

#include "launch/variant.h"

namespace ocl {

// The elements in a GPU's widest load, of 16 bytes, but no more than eight.
inline int64_t widest_piece(at::ScalarType dtype) {
  return std::min<int64_t>(8, 16 / c10::elementSize(dtype));
}

// A tensor's address in elements, for finding its alignment.
inline int64_t element_address(const at::Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) / tensor.itemsize();
}

// Every load must start on a multiple of `elements`, a power of two.
inline void set_piece(Variant& variant, at::ScalarType dtype, int64_t elements) {
  int64_t words = elements * c10::elementSize(dtype) / 4;
  variant.set("PIECE", elements);
  variant.set("PIECE_WORDS", words == 4 ? "uint4" : words == 2 ? "uint2" : "uint");
}

}  // namespace ocl
