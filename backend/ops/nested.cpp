// Strided nested tensors. Most of PyTorch's functions for them only call ordinary operators on the
// buffer or on each component, and so serve any device. torch_ocl/_ops/nested.py has the others.
#include "generated/nested.h"

#include <sstream>

#include "generated/attention.h"

namespace ocl::ops {
namespace {

// None of these reads a tensor's data on the host, or calls a dispatch stub.
constexpr const char* kBorrowedForNested =
    // Making, moving and viewing
    "_nested_from_padded_and_nested_example _nested_select_backward alias cat chunk clone "
    "copy_ detach empty_like fill_.Scalar fill_.Tensor is_pinned is_same_size narrow normal_ "
    "ones_like select.int split_with_sizes squeeze squeeze.dim squeeze.dims transpose.int "
    "unbind.int unsqueeze values view zero_ "
    // Pointwise
    "abs abs_ add.Tensor add_.Tensor cos div.Scalar div.Tensor eq.Scalar eq.Tensor ge.Scalar gelu "
    "gelu_ gelu_backward gt.Scalar isinf isnan isneginf isposinf logical_not logical_not_ "
    "masked_fill.Scalar mul.Scalar mul.Tensor mul_.Scalar mul_.Tensor native_dropout "
    "native_dropout_backward neg neg_ relu relu_ sgn sgn_ silu silu_ silu_backward sin sqrt "
    "sub.Tensor tanh tanh_ threshold_backward where.self where.self_out "
    // Layers
    "_safe_softmax _softmax _softmax_backward_data _transformer_encoder_layer_fwd all.dim bmm "
    "embedding linear linear_backward matmul matmul.out matmul_backward";

// The operators that it calls choose the device, and check that there is only one.
void as_for_nested_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::impl::ExcludeDispatchKeyGuard plain(c10::DispatchKey::AutocastPrivateUse1);
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::NestedTensorCPU), stack);
}

// PyTorch's function refuses gaps and transposes, such as attention's heads.
void convert_nested(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::IValue& self = torch::jit::peek(*stack, 0, op.schema().arguments().size());
  self = self.toTensor().contiguous();
  as_for_nested_cpu(op, stack);
}

void refuse_nested(const c10::OperatorHandle& op, torch::jit::Stack*) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, op.operator_name(),
                              " does not take strided nested tensors on ocl devices. Make the "
                              "tensor with layout=torch.jagged, which has more operators, or use "
                              "unbind() or to_padded_tensor().");
}

TORCH_LIBRARY_IMPL(aten, NestedTensorPrivateUse1, library) {
  std::istringstream names(kBorrowedForNested);
  for (std::string name; names >> name;)
    library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<&as_for_nested_cpu>());
  library.impl("_to_copy", torch::CppFunction::makeFromBoxedFunction<&convert_nested>());
  library.impl("_fused_sdp_choice", TORCH_FN(_fused_sdp_choice));
}

// TransformerEncoder asks this before it packs a padded batch, which it does not do under CUDA's
// autocast. A layer whose weights have another dtype could not take the nested tensor.
bool never_packs(Tensor, Tensor) { return false; }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, library) {
  library.impl("_nested_tensor_from_mask_left_aligned", TORCH_FN(never_packs));
}

TORCH_LIBRARY_IMPL(_, NestedTensorPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&refuse_nested>());
}

}  // namespace
}  // namespace ocl::ops
