#include "ops/attention_derivatives.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/_scaled_dot_product_fused_attention_overrideable.h>
#include <ATen/ops/_scaled_dot_product_fused_attention_overrideable_backward.h>
#include <ATen/ops/cat.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/layout.h"

namespace ocl::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

std::optional<at::Tensor> if_defined(Tensor tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

// A forward pass, as its backward pass needs it.
struct Saved {
  at::Tensor q, k, v, bias, out, logsumexp, seed, offset;
  double dropout;
  bool causal;
  std::optional<double> scale;

  variable_list fused_gradients(Tensor grad) const {
    auto [dq, dk, dv, none] = at::_scaled_dot_product_fused_attention_overrideable_backward(
        grad, q, k, v, bias, {true, true, true, false}, out, logsumexp, {}, {}, q.size(2),
        k.size(2), dropout, causal, seed, offset, scale);
    return {dq, dk, dv};
  }

  // Which weights dropout kept. With every weight at 1, the values' gradient for rows of an
  // identity matrix is the transpose of those rows of the answer.
  at::Tensor kept() const {
    at::NoGradGuard constant;
    auto zeros = [&](Tensor t) {
      return t.new_zeros({q.size(0), q.size(1), t.size(2), t.size(3)});
    };
    Saved ones = *this;
    ones.q = zeros(q), ones.k = zeros(k), ones.v = zeros(v), ones.bias = at::Tensor();
    ones.logsumexp = logsumexp.new_zeros(logsumexp.sizes());
    std::vector<at::Tensor> columns;
    for (int64_t first = 0; first < q.size(2); first += v.size(3)) {
      at::Tensor identity = zeros(out);
      identity.diagonal(-first, 2, 3).fill_(1);
      columns.push_back(ones.fused_gradients(identity)[2].ne(0));
    }
    return at::cat(columns, 3).narrow(3, 0, q.size(2)).mT();
  }

  variable_list composed_gradients(Tensor grad) const {
    bool differentiable = at::GradMode::is_enabled();
    at::AutoGradMode recording(true);
    auto [result, weights] = at::_scaled_dot_product_attention_math(
        q, k, v, if_defined(bias), 0, causal, std::nullopt, scale, /*enable_gqa=*/true);
    if (dropout > 0) {
      at::Tensor values = v.repeat_interleave(q.size(1) / v.size(1), 1);
      result = weights.mul(kept()).matmul(values).div(1 - dropout);
    }
    variable_list inputs{q, k, v}, wanted;
    std::ranges::copy_if(inputs, std::back_inserter(wanted), &at::Tensor::requires_grad);
    variable_list found =
        torch::autograd::grad({result}, wanted, {grad}, differentiable, differentiable);
    auto next = found.begin();
    for (at::Tensor& input : inputs) input = input.requires_grad() ? *next++ : at::Tensor();
    return inputs;
  }
};

}  // namespace

struct FusedAttention : torch::autograd::Function<FusedAttention> {
  static at::Tensor forward(AutogradContext* context, Tensor q, Tensor k, Tensor v, Optional bias,
                            double dropout, bool causal, std::optional<double> scale) {
    auto all = at::_scaled_dot_product_fused_attention_overrideable(q, k, v, bias, dropout, causal,
                                                                    false, scale);
    context->save_for_backward({q, k, v, or_undefined(bias), std::get<0>(all), std::get<1>(all),
                                std::get<6>(all), std::get<7>(all)});
    context->saved_data["dropout"] = dropout;
    context->saved_data["causal"] = causal;
    context->saved_data["scale"] = scale;
    return std::get<0>(all);
  }

  static variable_list backward(AutogradContext* context, variable_list grads) {
    variable_list t = context->get_saved_variables();
    Saved saved{t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7]};
    saved.dropout = context->saved_data["dropout"].toDouble();
    saved.causal = context->saved_data["causal"].toBool();
    saved.scale = context->saved_data["scale"].toOptional<double>();
    bool is_plain = !at::GradMode::is_enabled() &&
                    (grads[0].key_set() & at::kTensorSubclassLike).empty() &&
                    !grads[0]._fw_grad(0).defined();
    variable_list results =
        is_plain ? saved.fused_gradients(grads[0]) : saved.composed_gradients(grads[0]);
    results.resize(7);
    return results;
  }
};

at::Tensor attend_like_composition(Tensor query, Tensor key, Tensor value, Tensor bias,
                                   double dropout, bool causal, std::optional<double> scale,
                                   bool records) {
  if (records)
    return FusedAttention::apply(query, key, value, if_defined(bias), dropout, causal, scale);
  return std::get<0>(at::_scaled_dot_product_fused_attention_overrideable(
      query, key, value, if_defined(bias), dropout, causal, false, scale));
}

}  // namespace ocl::ops
