// How an iterator, or any other varying number of tensors, reaches a kernel.
#pragma once

#include <ATen/TensorIterator.h>

#include <cstring>

#include "runtime/launch.h"

namespace ocl {

// A kernel's first argument, a struct whose layout depends on its operands, and their buffers.
struct PackedPlan {
  template <class Plain>
  void append(const Plain& value) {
    words.resize(words.size() + sizeof value / 4);
    std::memcpy(words.end() - sizeof value / 4, &value, sizeof value);
  }

  void pass_struct(Launch& call) const { call.bytes(words.data(), words.size_in_bytes()); }

  void pass_buffers(Launch& call) const {
    for (const cl_mem& buffer : buffers) call.bytes(&buffer, sizeof buffer);
  }

  c10::SmallVector<cl_mem, 20> buffers;
  c10::SmallVector<uint32_t, 256> words;
};

// In elements of `size` bytes, and zero for a dimension that the iterator does not move along.
inline int32_t stride_of(const at::TensorIteratorBase& iter, int operand, int dim, int64_t size) {
  return dim < iter.ndim() && iter.shape()[dim] > 1 ? iter.strides(operand)[dim] / size : 0;
}

// Gives `use` parts of the iterator that have at most `rank` dimensions and 32-bit offsets.
inline void in_pieces(at::TensorIteratorBase& iter, int rank,
                      c10::function_ref<void(at::TensorIteratorBase&)> use) {
  bool too_deep = iter.ndim() > rank;
  if (!too_deep && iter.can_use_32bit_indexing()) return use(iter);
  at::TensorIterator rest(iter);
  auto first = rest.split(too_deep ? iter.ndim() - 1 : iter.get_dim_to_split());
  in_pieces(*first, rank, use);
  in_pieces(rest, rank, use);
}

}  // namespace ocl
