#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace ocl {

// Serves a pointwise _foreach_ operator, functional or in place. In `code` its arguments are a, b,
// c and d. Lists that one kernel cannot serve take PyTorch's loop over their tensors.
void run_foreach(const char* code, const c10::OperatorHandle& op, torch::jit::Stack* stack);

template <const char* code>
void as_foreach(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  run_foreach(code, op, stack);
}

}  // namespace ocl
