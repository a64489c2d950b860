// The gradient of max(), min() and median() of a whole tensor, which tied elements share.
#include <ATen/TensorSubclassLikeUtils.h>

#include "device/streams.h"
#include "generated/reduce.h"
#include "runtime/recording.h"

namespace ocl::ops {

// PyTorch's formula waits for the device, on all but CUDA. During a capture, this takes its place.
void share_ties(Op op, c10::DispatchKeySet, Stack* stack) {
  at::Tensor self = stack->back().toTensor();
  bool is_captured = self.requires_grad() && at::GradMode::is_enabled() &&
                     !at::isTensorSubclassLike(self) && self.numel() > 0 &&
                     Recording::of(current_queue(device(self.get_device())));
  if (is_captured) stack->back() = self.detach();
  op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
  if (!is_captured) return;
  // The mean of the tied elements has that gradient, whatever value it is then given.
  at::Tensor chosen = stack->back().toTensor();
  at::Tensor tied = self.eq(chosen).logical_or_(self.isnan().logical_and_(chosen.isnan()));
  at::Tensor result = self.where(tied, 0).sum(math_type(self.scalar_type())).div(tied.sum());
  result = result.to(self.scalar_type());
  result.variable_data().copy_(chosen);
  stack->back() = result;
}

}  // namespace ocl::ops
