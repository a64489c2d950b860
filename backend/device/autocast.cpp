// Autocast, with the policies that PyTorch lists for CUDA. They are boxed, which builds in seconds
// where its templates take a minute.
#include <ATen/autocast_mode.h>

#include <span>

#include "device/streams.h"

namespace ocl {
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

template <Policy policy>
void autocast(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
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

template <Policy policy>
void apply(torch::Library& library, std::initializer_list<const char*> names) {
  for (const char* name : names)
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&autocast<policy>>());
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

#define OCL_NAME(name, ...) #name __VA_OPT__("." #__VA_ARGS__),
TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, library) {
  apply<Policy::lower>(library, {AT_FORALL_LOWER_PRECISION_FP(OCL_NAME)});
  apply<Policy::fp32>(library, {AT_FORALL_FP32(OCL_NAME)});
  apply<Policy::fp32_dtype>(library, {AT_FORALL_FP32_SET_OPT_DTYPE(OCL_NAME)});
  apply<Policy::widest>(library, {AT_FORALL_PROMOTE(OCL_NAME)});
  // The transformer layers leave their fast path only for CUDA's autocast.
  apply<Policy::lower>(library, {"_native_multi_head_attention", "_transformer_encoder_layer_fwd"});
  // CUDA casts these within cuDNN's operator.
  apply<Policy::lower>(library,
                       {"gru.data", "gru.input", "lstm.data", "lstm.input", "rnn_relu.data",
                        "rnn_relu.input", "rnn_tanh.data", "rnn_tanh.input"});
  // CUDA reaches float32 in the first three by other routes, and refuses the last.
  apply<Policy::fp32>(
      library, {"cross_entropy_loss", "norm.Scalar", "norm.ScalarOpt_dim", "binary_cross_entropy"});
}

}  // namespace
}  // namespace ocl
