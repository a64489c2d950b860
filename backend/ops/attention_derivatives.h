// Fused attention that allows what PyTorch's composition does, where it takes its place.
#pragma once

#include "ops/wrappers.h"

namespace ocl::ops {

// Whether the tensor is under vmap, another function transform or a forward derivative. The fused
// operator has no rule for those.
inline bool is_transformed(Tensor tensor) {
  constexpr c10::DispatchKeySet kWrappers(
      {c10::DispatchKey::FuncTorchGradWrapper, c10::DispatchKey::FuncTorchBatched});
  return tensor.defined() && (tensor.key_set().has_any(kWrappers) || tensor._fw_grad(0).defined());
}

// Takes 4-D tensors that the fused operator serves; `bias` may be undefined. If it `records`,
// the result has higher derivatives and batched gradients.
at::Tensor attend_like_composition(Tensor query, Tensor key, Tensor value, Tensor bias,
                                   double dropout, bool causal, std::optional<double> scale,
                                   bool records);

}  // namespace ocl::ops
