// scaled_dot_product_attention. What the fused kernels cannot serve takes PyTorch's composition,
// which also runs on the device and reports bad arguments.
#include "generated/attention.h"

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>

#include "engines/attention/attention_problem.h"
#include "ops/attention_derivatives.h"

namespace ocl::ops {
namespace {

// The kernels for few queries fit every device, even one with no room for a backward pass.
bool only_decodes(Tensor q, Tensor k, Tensor v, double dropout) {
  constexpr int64_t kWidest = 512;
  for (const at::Tensor* tensor : {&q, &k, &v}) {
    if (at::GradMode::is_enabled() && tensor->requires_grad()) return false;
  }
  return dropout == 0 && q.sym_size(3) <= kWidest && v.sym_size(3) <= kWidest &&
         q.sym_size(2) <= attention::kFewQueries;
}

bool can_fuse(Tensor q, Tensor k, Tensor v, Tensor mask, double dropout, bool grouped) {
  at::ScalarType dtype = q.scalar_type();
  for (const at::Tensor* tensor : {&q, &k, &v}) {
    if (tensor->is_nested() || tensor->dim() != 4 || tensor->sym_numel() == 0 ||
        tensor->scalar_type() != dtype || tensor->sym_size(0) != q.sym_size(0)) {
      return false;
    }
  }
  bool heads_fit = k.sym_size(1) == v.sym_size(1) &&
                   (grouped ? q.sym_size(1) % k.sym_size(1) == 0 : q.sym_size(1) == k.sym_size(1));
  bool mask_fits =
      !mask.defined() || (mask.dim() <= 4 && !(mask.requires_grad() && at::GradMode::is_enabled()));
  auto width = [](Tensor tensor) { return tensor.sym_size(3).guard_int(__FILE__, __LINE__); };
  return (dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16) && heads_fit &&
         mask_fits && q.sym_size(3) == k.sym_size(3) && k.sym_size(2) == v.sym_size(2) &&
         dropout >= 0 && dropout < 1 &&
         (attention_fits(width(q), width(v)) || only_decodes(q, k, v, dropout));
}

// Nested tensors of [batch, heads, tokens, width] are packed for the same kernels, in
// torch_ocl/_ops/layouts/nested_attention.py. Only the tokens may vary.
bool can_fuse_nested(Tensor q, Tensor k, Tensor v, double dropout, bool grouped) {
  std::vector<at::Tensor> shapes;
  for (const at::Tensor* tensor : {&q, &k, &v}) {
    if (!tensor->is_nested() || tensor->layout() != at::kStrided || tensor->dim() != 4 ||
        tensor->numel() == 0) {
      return false;
    }
    at::Tensor sizes = tensor->_nested_tensor_size(), most = sizes.amax(0), least = sizes.amin(0);
    auto high = most.accessor<int64_t, 1>(), low = least.accessor<int64_t, 1>();
    if (high[0] != low[0] || high[2] != low[2]) return false;
    shapes.push_back(at::empty({tensor->size(0), high[0], high[1], high[2]},
                               at::dtype(tensor->scalar_type()).device(at::kMeta)));
  }
  return can_fuse(shapes[0], shapes[1], shapes[2], {}, dropout, grouped) &&
         attention_fits(q.size(3), v.size(3)) &&
         k._nested_tensor_size().select(1, 1).equal(v._nested_tensor_size().select(1, 1));
}

Attention describe(Tensor q, Tensor k, Tensor v, Tensor bias, double dropout, bool causal,
                   std::optional<double> scale) {
  TORCH_CHECK(can_fuse(q, k, v, {}, dropout, /*grouped=*/true),
              "attention: no fused kernel takes a ", q.scalar_type(), " query of shape ", q.sizes(),
              " with a key of ", k.sizes(), " and a value of ", v.sizes());
  auto in_rows = [](Tensor tensor) { return tensor.stride(3) == 1 ? tensor : tensor.contiguous(); };
  return {in_rows(q),
          in_rows(k),
          in_rows(v),
          bias.defined() ? bias.expand({q.size(0), q.size(1), q.size(2), k.size(2)}) : bias,
          scale.value_or(1 / std::sqrt(q.size(3))),
          dropout,
          causal};
}

}  // namespace

// The user's torch.nn.attention.sdpa_kernel() can ask for the composition, or rule it out.
int64_t _fused_sdp_choice(Tensor query, Tensor key, Tensor value, Optional mask, double dropout,
                          bool causal, std::optional<double>, bool grouped) {
  c10::DeviceGuard guard(query.device());
  const at::Context& context = at::globalContext();
  bool wanted = context.userEnabledOverrideableSDP() || context.userEnabledFlashSDP() ||
                context.userEnabledMemEfficientSDP();
  TORCH_CHECK(wanted || context.userEnabledMathSDP() || context.userEnabledCuDNNSDP(),
              "No viable backend for scaled_dot_product_attention was found. sdpa_kernel() has "
              "turned them all off.");
  wanted &= std::ranges::none_of(std::array{query, key, value, or_undefined(mask)}, is_transformed);
  bool fused =
      wanted && !(causal && is_given(mask)) &&
      (query.is_nested() ? !is_given(mask) && can_fuse_nested(query, key, value, dropout, grouped)
                         : can_fuse(query, key, value, or_undefined(mask), dropout, grouped));
  return static_cast<int64_t>(fused ? at::SDPBackend::overrideable : at::SDPBackend::math);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, c10::SymInt, c10::SymInt, at::Tensor,
           at::Tensor, at::Tensor>
_scaled_dot_product_fused_attention_overrideable(Tensor query, Tensor key, Tensor value,
                                                 Optional bias, double dropout, bool causal, bool,
                                                 std::optional<double> scale) {
  Attention a = describe(query, key, value, or_undefined(bias), dropout, causal, scale);
  // Heads are usually merged next, which is free if they lie in the query's order.
  at::DimVector sizes(query.sizes());
  sizes[3] = value.size(3);
  a.out = new_tensor(sizes, query.scalar_type(), at::infer_dense_strides(sizes, a.query.strides()));
  if (a.out.stride(3) != 1) a.out = new_tensor(sizes, query.scalar_type());
  a.logsumexp = new_tensor(query.sizes().slice(0, 3), at::kFloat);
  a.generator = new_tensor({2}, at::kLong);
  attend(a);
  return {a.out,          a.logsumexp,    {}, {}, query.size(2), key.size(2),
          a.generator[0], a.generator[1], {}};
}

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>
_scaled_dot_product_fused_attention_overrideable_backward(
    Tensor grad, Tensor query, Tensor key, Tensor value, Tensor bias, std::array<bool, 4> wanted,
    Tensor out, Tensor logsumexp, Tensor, Tensor, int64_t, int64_t, double dropout, bool causal,
    Tensor seed, Tensor offset, std::optional<double> scale) {
  TORCH_CHECK(!wanted[3], "attention: the fused kernel gives no gradient for the mask");
  Attention a = describe(query, key, value, bias, dropout, causal, scale);
  a.out = out;
  a.logsumexp = logsumexp.contiguous();
  if (dropout > 0) a.generator = at::stack({seed, offset});
  auto [dq, dk, dv] = attend_backward(a, grad);
  return {dq, dk, dv, {}};
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &ocl::ops::_fused_sdp_choice)
}
