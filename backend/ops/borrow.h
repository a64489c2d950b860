// Runs the function that PyTorch registers for the CPU on our tensors. That is right where it only
// checks arguments, calls other operators and calls the dispatch stub of its tensors' device.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace ocl {

void run_borrowed(const c10::OperatorHandle& op, torch::jit::Stack* stack, bool one_device);

template <bool one_device>
void borrow(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  run_borrowed(op, stack, one_device);
}

}  // namespace ocl
