#include "ops/wrappers.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>

namespace ocl {

void run_guarded(Boxed* compute, bool one_device, Op op, c10::DispatchKeySet keys, Stack* stack) {
  const auto& arguments = op.schema().arguments();
  c10::SmallVector<c10::IValue, 8> given(torch::jit::last(*stack, arguments.size()));
  size_t below = stack->size() - given.size();
  Devices devices(one_device ? op.schema().name().c_str() : nullptr);
  // A new tensor is made on the current device, so a device that is named comes first.
  for (const c10::IValue& value : given) {
    if (value.isDevice()) devices.add("device", value.toDevice());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].isTensor()) devices.add(arguments[i].name().c_str(), given[i].toTensor());
    if (given[i].isTensorList()) devices.add(arguments[i].name().c_str(), given[i].toTensorList());
  }
  auto fall_back = [&] {
    stack->resize(below);
    stack->insert(stack->end(), given.begin(), given.end());
    without_kernel(op, keys, stack);
  };
  guarded(devices, [&] { compute(op, keys, stack); }, fall_back);
}

void borrow(Op op, c10::DispatchKeySet keys, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(cpu_key(keys)), stack);
}

void serve(torch::Library& library, const char* name, const char* label,
           torch::CppFunction function) {
  library.impl(name, std::move(function).debug(label));
}

at::Tensor new_tensor(at::IntArrayRef sizes, at::ScalarType dtype, at::IntArrayRef strides) {
  constexpr c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);
  c10::Allocator* allocator = c10::GetAllocator(kDeviceType);
  if (strides.empty())
    return at::detail::empty_generic(sizes, allocator, keys, dtype, std::nullopt);
  return at::detail::empty_strided_generic(sizes, strides, allocator, keys, dtype);
}

void Output::prepare(Form form, at::IntArrayRef sizes, at::IntArrayRef strides,
                     const at::TensorOptions& options, bool strides_matter) {
  auto create = [&] {
    TORCH_CHECK(
        options.device().is_privateuseone() && options.device().index() == current_device().index,
        "Expected all tensors to be on the same device, but found at least two devices, ",
        options.device(), " and ocl:", current_device().index);
    own = new_tensor(sizes, options.dtype().toScalarType(), strides);
    if (strides.empty() && options.has_memory_format()) {
      own.unsafeGetTensorImpl()->empty_tensor_restride(*options.memory_format_opt());
    }
  };
  if (form == Form::functional) return create();

  const char* role = form == Form::out ? "out" : "the in-place";
  TORCH_CHECK(given->dtype() == options.dtype(), "Expected ", role, " tensor to have dtype ",
              options.dtype(), ", but got ", given->dtype(), " instead");
  TORCH_CHECK(given->device() == options.device(), "Expected ", role, " tensor to have device ",
              options.device(), ", but got ", given->device(), " instead");
  if (form == Form::inplace) {
    TORCH_CHECK(given->sizes() == sizes, "Bad in-place call: input tensor size ", given->sizes(),
                " and output tensor size ", sizes, " should match");
  } else if (at::native::resize_output(*given, sizes)) {
    if (!strides.empty()) {
      given->as_strided_(sizes, strides);
    } else if (options.has_memory_format()) {
      given->unsafeGetTensorImpl()->empty_tensor_restride(*options.memory_format_opt());
    }
  }
  if (strides_matter && given->strides() != strides) create();
}

void Output::finish() const {
  if (given && own.defined()) given->copy_(own);
}

at::Tensor& copy_to_outs(const at::Tensor& result, at::Tensor& out) {
  TORCH_CHECK(out.dtype() == result.dtype(), "Expected out tensor to have dtype ", result.dtype(),
              ", but got ", out.dtype(), " instead");
  at::assert_no_internal_overlap(out);
  at::native::resize_output(out, result.sizes());
  return out.copy_(result);
}

}  // namespace ocl
