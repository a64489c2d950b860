// Checks of the arguments of torch.ops.ocl's operators, whose sizes are symbolic while tracing.
#pragma once

#include "ops/layout.h"

namespace ocl::ops {

inline void check_shape(const char* op, const char* name, Tensor tensor,
                        c10::SymIntArrayRef wanted) {
  TORCH_CHECK(tensor.dim() == std::ssize(wanted), op, ": expected ", name, " of shape ", wanted,
              ", but got ", tensor.sym_sizes());
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    TORCH_SYM_CHECK(tensor.sym_size(d).sym_eq(wanted[d]), op, ": expected ", name, " of shape ",
                    wanted, ", but got ", tensor.sym_sizes());
  }
}

inline void check_rank(const char* op, const char* name, Tensor tensor, int64_t rank) {
  TORCH_CHECK(tensor.dim() == rank, op, ": expected ", name, " to have ", rank,
              " dimensions, but got the shape ", tensor.sym_sizes());
}

inline void check_floating(const char* op, const char* name, Tensor tensor) {
  at::ScalarType dtype = tensor.scalar_type();
  TORCH_CHECK(dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16, op,
              ": expected ", name, " in float32, float16 or bfloat16, but got ", dtype);
}

// For the CPU references, as kernels/common/faults.cl does for the device.
inline void check_range(Tensor indices, int64_t lowest, int64_t size) {
  at::Tensor bad = indices.masked_select(indices.lt(lowest).logical_or_(indices.ge(size)));
  TORCH_CHECK_INDEX(bad.numel() == 0, "index ", bad[0].item<int64_t>(),
                    " is out of bounds for a dimension of size ", size);
}

inline at::Tensor with_dense_rows(Tensor tensor) {
  return tensor.stride(-1) == 1 ? tensor : tensor.contiguous();
}

}  // namespace ocl::ops
