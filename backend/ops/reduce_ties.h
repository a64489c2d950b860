// The gradient of max(), min() and median() of a whole tensor, which tied elements share.
#pragma once

#include "ops/wrappers.h"

namespace ocl::ops {

// PyTorch's formula waits for the device, on all but CUDA. During a capture, this takes its place.
void share_ties(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace ocl::ops
