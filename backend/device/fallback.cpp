#include "device/fallback.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/CPUFallback.h>
#include <torch/library.h>

#include <chrono>
#include <set>

#include "device/generator.h"
#include "device/guard.h"
#include "device/sparse.h"
#include "device/streams.h"
#include "runtime/recording.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

std::mutex mutex;
std::map<std::string, FallbackRecord> records;
std::set<std::string> announced;

std::string current_reason() {
  try {
    if (auto pending = std::current_exception()) std::rethrow_exception(pending);
  } catch (const Unsupported& unsupported) {
    return unsupported.what();
  } catch (...) {
  }
  return "has no OpenCL kernel";
}

// Copying everything to the CPU would hide a mix of devices that a kernel refuses.
c10::OptionalDeviceGuard guard_common_device(const std::string& name,
                                             const c10::FunctionSchema& schema,
                                             c10::ArrayRef<c10::IValue> values) {
  Devices same(name.c_str());
  for (size_t i = 0; i < values.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    bool written = argument.alias_info() && argument.alias_info()->isWrite();
    auto see = [&](const at::Tensor& tensor) {
      // As with CUDA: single numbers, lists of indices and lengths may stay on the CPU.
      bool exempt = tensor.defined() && tensor.is_cpu() && !written &&
                    (tensor.dim() == 0 || values[i].isOptionalTensorList() ||
                     argument.name().ends_with("lengths"));
      if (!exempt) same.add(argument.name().c_str(), tensor);
    };
    if (values[i].isTensor()) see(values[i].toTensor());
    if (!values[i].isList()) continue;
    for (const c10::IValue& item : values[i].toListRef()) {
      if (item.isTensor()) see(item.toTensor());
    }
  }
  return c10::OptionalDeviceGuard(same.device());
}

// The device's generator seeds the CPU's, so that seeds and saved states still decide the result.
at::Generator cpu_generator(const std::optional<at::Generator>& generator) {
  Philox philox = next_subsequence(generator);
  uint64_t seed = c10::twang_mix64(c10::twang_mix64(philox.seed) + philox.offset);
  return at::detail::createCPUGenerator(seed);
}

void compute_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto& arguments = op.schema().arguments();
  // Batch norm's schemas do not declare that it writes its running statistics.
  std::vector<std::pair<at::Tensor, at::Tensor>> undeclared;
  for (size_t i = 0; i < arguments.size(); ++i) {
    c10::IValue& value = torch::jit::peek(*stack, i, arguments.size());
    if (arguments[i].name() == "generator") {
      value = cpu_generator(value.toOptional<at::Generator>());
    } else if (arguments[i].name().starts_with("running_") && !arguments[i].alias_info() &&
               value.isTensor() && value.toTensor().defined()) {
      value = undeclared.emplace_back(value.toTensor(), value.toTensor().cpu()).second;
    }
  }
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
  at::AutoDispatchBelowADInplaceOrView unseen_by_autograd;
  for (auto& [original, copy] : undeclared) original.copy_(copy);
}

}  // namespace

std::map<std::string, FallbackRecord> fallback_records() {
  std::lock_guard lock(mutex);
  return records;
}

void reset_fallback_records() {
  std::lock_guard lock(mutex);
  records.clear();
}

void count_fallback(const std::string& name, const std::string& reason,
                    c10::function_ref<void()> compute) {
  std::string policy = setting_choice("TORCH_OCL_FALLBACK", {"warn", "allow", "error"});
  TORCH_CHECK_NOT_IMPLEMENTED(policy != "error", name, " ", reason,
                              ", and TORCH_OCL_FALLBACK=error forbids running it on the CPU");
  refuse_if_capturing(current_queue(current_device()),
                      c10::str("runs on the CPU (", name, " ", reason, ")"));
  current_queue(current_device()).drain();  // earlier operators' time is not this one's
  auto begin = std::chrono::steady_clock::now();
  compute();
  std::chrono::duration<double> taken = std::chrono::steady_clock::now() - begin;
  std::unique_lock lock(mutex);
  ++records[name].calls;
  records[name].seconds += taken.count();
  if (policy == "warn" && announced.insert(name).second) {
    lock.unlock();
    TORCH_WARN(name, " ", reason,
               ", so it runs on the CPU. Set TORCH_OCL_FALLBACK=allow to silence this, or =error "
               "to forbid it.");
  }
}

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  std::string name = c10::toString(op.operator_name());
  auto guard = guard_common_device(name, op.schema(),
                                   torch::jit::last(*stack, op.schema().arguments().size()));
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU), name, " ",
                              current_reason(), ", and no CPU kernel to fall back to");
  count_fallback(name, current_reason(), [&] { compute_on_cpu(op, stack); });
}

namespace {

// PyTorch's cpu_fallback() cannot write a sparse tensor back.
void compute_sparse_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::AutoDispatchBelowADInplaceOrView unseen_by_autograd;
  const auto& arguments = op.schema().arguments();
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  for (size_t i = 0; i < arguments.size(); ++i) {
    c10::IValue& value = torch::jit::peek(*stack, i, arguments.size());
    if (!value.isTensor() || !value.toTensor().defined()) continue;
    at::Tensor original = value.toTensor();
    at::Tensor copy = original.cpu();
    // A product with a reduction keeps what its gradient needs only if it sees this.
    if (original.requires_grad() && !copy.requires_grad()) copy.set_requires_grad(true);
    value = copy;
    if (arguments[i].alias_info()) written.emplace_back(original, copy);
  }
  op.callBoxed(stack);
  for (auto& [original, copy] : written) {
    if (is_any_sparse(original)) {
      take_members(original, copy.to(original.device()));
    } else {
      original.resize_(copy.sizes()).copy_(copy);
    }
  }
  size_t count = op.schema().returns().size();
  for (size_t i = 0; i < count; ++i) {
    c10::IValue& value = torch::jit::peek(*stack, i, count);
    if (!value.isTensor() || !value.toTensor().defined()) continue;
    auto same = std::ranges::find_if(
        written, [&](const auto& pair) { return pair.second.is_same(value.toTensor()); });
    value = same != written.end() ? same->first : value.toTensor().to(kDeviceType);
  }
}

// Whether CPU copies of single tensors can stand for the arguments.
bool can_copy_arguments(const c10::FunctionSchema& schema) {
  return std::ranges::none_of(schema.arguments(), [](const c10::Argument& argument) {
    bool viewed = argument.alias_info() && !argument.alias_info()->isWrite();
    return viewed || argument.name() == "device" || argument.name() == "generator" ||
           argument.type()->isSubtypeOf(*c10::ListType::ofTensors());
  });
}

void run_sparse_on_cpu(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                       torch::jit::Stack* stack) {
  std::string name = c10::toString(op.operator_name());
  c10::DispatchKey key = cpu_key(keys);
  TORCH_CHECK_NOT_IMPLEMENTED(
      op.hasKernelForDispatchKey(key) && can_copy_arguments(op.schema()), name, " on sparse ",
      key == c10::DispatchKey::SparseCPU ? "COO" : "compressed", " tensors ", current_reason(),
      ", and no CPU kernel to fall back to. Convert them with .to_dense() first.");
  auto guard = guard_common_device(name, op.schema(),
                                   torch::jit::last(*stack, op.schema().arguments().size()));
  count_fallback(name, current_reason(), [&] { compute_sparse_on_cpu(op, stack); });
}

}  // namespace

void without_kernel(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack* stack) {
  using Key = c10::DispatchKey;
  Key key = cpu_key(keys);
  TORCH_CHECK_NOT_IMPLEMENTED(key != Key::NestedTensorCPU, op.operator_name(),
                              std::current_exception() ? " " + current_reason() + ", and so" : "",
                              " does not take strided nested tensors on ocl devices. Make the "
                              "tensor with layout=torch.jagged, which has more "
                              "operators, or use unbind() or to_padded_tensor().");
  TORCH_CHECK_NOT_IMPLEMENTED(key != Key::QuantizedCPU, op.operator_name(),
                              " has no kernel for quantized tensors on ocl devices. Call "
                              "dequantize() first, or keep the quantized model on the CPU.");
  key == Key::CPU ? run_on_cpu(op, stack) : run_sparse_on_cpu(op, keys, stack);
}

namespace {

void fall_back(torch::Library& library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&without_kernel>());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { fall_back(library); }
TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, library) { fall_back(library); }
TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, library) { fall_back(library); }
TORCH_LIBRARY_IMPL(_, NestedTensorPrivateUse1, library) { fall_back(library); }
TORCH_LIBRARY_IMPL(_, QuantizedPrivateUse1, library) { fall_back(library); }
TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

}  // namespace
}  // namespace ocl
