// What the operators in torch.ops.ocl share. Each checks symbolic sizes in one function, which
// serves its Meta kernel, its CPU reference and its OpenCL kernel.
#pragma once

#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include "ops/layout.h"

namespace ocl::llm {

// They are for inference, so a backward pass through one raises.
void define(torch::Library& library, std::string_view schema, auto meta, auto on_cpu,
            auto on_device) {
  std::string name(schema.substr(0, schema.find('(')));
  library.def(std::string(schema).c_str(), {at::Tag::pt2_compliant_tag});
  library.impl(name.c_str(), c10::DispatchKey::Meta, meta);
  library.impl(name.c_str(), c10::DispatchKey::CPU, on_cpu);
  library.impl(name.c_str(), c10::DispatchKey::PrivateUse1, on_device);
  library.impl(name.c_str(), c10::DispatchKey::Autograd,
               torch::autograd::autogradNotImplementedFallback());
  if (name.ends_with('_')) {
    library.impl(name.c_str(), c10::DispatchKey::ADInplaceOrView,
                 torch::autograd::autogradNotImplementedInplaceOrViewFallback());
  }
}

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

}  // namespace ocl::llm
