// The one route by which the host computes an operator's result: counted, and announced.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

#include <map>

#include "device/unsupported.h"

namespace ocl {

struct FallbackRecord {
  int64_t calls = 0;
  double seconds = 0;
};

std::map<std::string, FallbackRecord> fallback_records();
void reset_fallback_records();

// Runs `compute` as the fallback of the operator `name`, if TORCH_OCL_FALLBACK allows it.
void count_fallback(const std::string& name, const std::string& reason,
                    c10::function_ref<void()> compute);

// Runs an operator on CPU copies of its arguments. Within a handler of Unsupported, it gives that
// exception's reason.
void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack);

// What the dispatcher calls where no kernel is registered, for tensors of any layout.
void without_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack* stack);

// The CPU's dispatch key for the layout among `keys`.
inline c10::DispatchKey cpu_key(c10::DispatchKeySet keys) {
  keys =
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::BackendSelect);
  return c10::toRuntimePerBackendFunctionalityKey(keys.highestFunctionalityKey(),
                                                  c10::BackendComponent::CPUBit);
}

}  // namespace ocl
