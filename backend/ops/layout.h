// Small helpers for giving kernels the layouts that they expect.
#pragma once

#include <ATen/MemoryOverlap.h>
#include <ATen/ScalarOps.h>
#include <ATen/ops/view_as_real.h>

#include "ops/wrappers.h"

namespace ocl {

// A tensor as [outer, length, inner] around one dimension.
struct Around {
  int64_t outer = 1, length = 1, inner = 1;

  Around(Tensor tensor, int64_t dim) {
    dim = c10::maybe_wrap_dim(dim, tensor.dim());
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      (d < dim ? outer : d == dim ? length : inner) *= tensor.size(d);
    }
  }
};

// Calls `fill` with `out`, or with a contiguous stand-in that is then copied there.
void fill_contiguous(Tensor out, auto fill) {
  at::assert_no_internal_overlap(out);
  if (out.numel() == 0) return;
  if (out.is_contiguous()) return fill(out);
  at::Tensor dense = new_tensor(out.sizes(), out.scalar_type());
  fill(dense);
  out.copy_(dense);
}

inline at::Tensor or_undefined(Optional tensor) { return tensor.value_or(at::Tensor()); }

inline bool is_given(Optional tensor) { return tensor && tensor->defined(); }

// Undefined if the tensor is absent.
inline at::Tensor contiguous(Optional tensor) {
  return is_given(tensor) ? tensor->contiguous() : at::Tensor();
}

inline at::Tensor new_tensor(List sizes, at::ScalarType dtype, at::MemoryFormat format) {
  at::Tensor tensor = new_tensor(sizes, dtype);
  tensor.unsafeGetTensorImpl()->empty_tensor_restride(format);
  return tensor;
}

// The same memory without the flags that conjugate or negate it lazily.
inline at::Tensor stored(Tensor tensor) {
  if (!tensor.is_conj() && !tensor.is_neg()) return tensor;
  at::Tensor plain = tensor.alias();
  plain._set_conj(false);
  plain._set_neg(false);
  return plain;
}

// A view of the real (0) or imaginary (1) part.
inline at::Tensor part(Tensor complex, int which) {
  return at::view_as_real(complex).select(-1, which);
}

inline void check_index(const char* op, Tensor index) {
  TORCH_CHECK(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt, op,
              "(): Expected dtype int32 or int64 for index, but got ", index.scalar_type());
}

// A number for an input of map().
inline at::Tensor number(double value) {
  return at::detail::scalar_tensor_static(value, at::kDouble, at::kCPU);
}

inline void check_same_dtype(const char* op, const char* name, Tensor tensor,
                             const char* other_name, Tensor other) {
  TORCH_CHECK(!other.defined() || tensor.scalar_type() == other.scalar_type(), op, ": expected ",
              name, " and ", other_name, " to have the same dtype, but got: ", tensor.scalar_type(),
              " and ", other.scalar_type());
}

}  // namespace ocl
