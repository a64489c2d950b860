// Autocast, with the policies that PyTorch lists for CUDA. They are boxed, which builds in seconds
// where its templates take a minute.
#include "generated/autocast.h"

#include <ATen/autocast_mode.h>

#include <span>

#include "device/streams.h"

namespace ocl::ops {
namespace {

using at::autocast::cached_cast;
using at::autocast::is_eligible;

enum class Policy {
  lower,       // inputs become the autocast dtype
  fp32,        // inputs become float32
  fp32_dtype,  // an absent dtype argument becomes float32
  widest,      // inputs become float32 if one of them is
};

c10::IValue cast(const c10::IValue& value, at::ScalarType dtype) {
  if (value.isTensor()) return cached_cast(dtype, value.toTensor(), kDeviceType);
  if (value.isTensorList())
    return cached_cast(dtype, at::TensorList(value.toTensorVector()), kDeviceType);
  return value;
}

void call_under(Policy policy, Op op, Stack* stack) {
  c10::impl::ExcludeDispatchKeyGuard once(c10::DispatchKey::AutocastPrivateUse1);
  const auto& arguments = op.schema().arguments();
  std::span values(stack->end() - arguments.size(), stack->end());
  at::ScalarType dtype =
      policy == Policy::fp32 ? at::kFloat : at::autocast::get_autocast_dtype(kDeviceType);
  for (size_t i = 0; i < values.size(); ++i) {
    if (policy == Policy::widest && values[i].isTensor()) {
      dtype = at::autocast::prioritize(dtype, values[i].toTensor(), kDeviceType);
    } else if (policy == Policy::fp32_dtype && arguments[i].name() == "dtype" &&
               values[i].isNone() && is_eligible(values[0].toTensor(), kDeviceType)) {
      values[i] = at::kFloat;
    }
  }
  if (policy != Policy::fp32_dtype) {
    for (c10::IValue& value : values) value = cast(value, dtype);
  }
  op.callBoxed(stack);
}

}  // namespace

void in_lower_precision(Op op, c10::DispatchKeySet, Stack* stack) {
  call_under(Policy::lower, op, stack);
}
void in_float32(Op op, c10::DispatchKeySet, Stack* stack) { call_under(Policy::fp32, op, stack); }
void to_float32(Op op, c10::DispatchKeySet, Stack* stack) {
  call_under(Policy::fp32_dtype, op, stack);
}
void in_widest(Op op, c10::DispatchKeySet, Stack* stack) { call_under(Policy::widest, op, stack); }

// TransformerEncoder asks this before it packs a padded batch, which it does not do under CUDA's
// autocast. A layer whose weights have another dtype could not take the nested tensor.
bool autocast::_nested_tensor_from_mask_left_aligned(Tensor, Tensor) { return false; }

}  // namespace ocl::ops
