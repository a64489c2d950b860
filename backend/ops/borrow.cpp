#include "ops/borrow.h"

#include "ops/wrappers.h"

namespace ocl {

void run_borrowed(const c10::OperatorHandle& op, torch::jit::Stack* stack, bool one_device) {
  const auto& arguments = op.schema().arguments();
  auto given = torch::jit::last(*stack, arguments.size());
  SameDevice same(op.schema().name().c_str());
  std::optional<c10::Device> device;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].isTensor()) continue;
    if (one_device) same.add(arguments[i].name().c_str(), given[i].toTensor());
    if (!device) device = first_device(given[i].toTensor());
  }
  c10::OptionalDeviceGuard guard(device);
  WithoutAutocast plain;
  c10::SmallVector<c10::IValue, 8> kept(given.begin(), given.end());
  size_t below = stack->size() - given.size();
  try {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  } catch (const Unsupported&) {
    stack->resize(below);
    stack->insert(stack->end(), kept.begin(), kept.end());
    run_on_cpu(op, stack);
  }
}

}  // namespace ocl
