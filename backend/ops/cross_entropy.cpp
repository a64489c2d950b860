// Cross-entropy in one kernel each way. It has no operator of its own beneath autograd, so it
// replaces PyTorch's composition above it.
#include "generated/cross_entropy.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/TracerMode.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/cross_entropy_loss_native.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "launch/rows.h"

namespace ocl::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct ScoreRows {
  at::Tensor scores, target, weight;
  int64_t reduction, ignored;
  at::ScalarType result;

  template <class... Arguments>
  void launch(const char* name, const Arguments&... arguments) const {
    Variant variant(scores.scalar_type());
    variant.type("RESULT", result);
    at::Tensor dense = scores.contiguous();
    auto run = [&](const char* file, int64_t items, const auto&... shape) {
      variant.launch(file, name, items, shape..., dense, target.contiguous(), contiguous(weight),
                     ignored, arguments...);
    };
    int64_t count = scores.size(0), classes = scores.size(1);
    if (variant.cpu_schedule) return run("cross_entropy/cpu.cl", count, count, classes);
    variant.fit([&] {
      // The scores' copy and their gradient are new tensors, and so are aligned.
      TeamRows rows = share_rows(variant, count, classes, 1, {dense});
      run("cross_entropy/gpu.cl", rows.count * rows.members, rows);
    });
  }
};

}  // namespace

// The composition does not save the scores, so the caller may change them. The kernel therefore
// leaves a copy for the backward pass. That is a second result, so that higher derivatives have a
// way back through it.
struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static variable_list forward(AutogradContext* context, Tensor scores, Tensor target,
                               Optional weight, int64_t reduction, int64_t ignored,
                               at::ScalarType result, bool records) {
    static constexpr Pointwise ratio{.inputs = "a b", .floating = "divided(a, b)"};
    c10::DeviceGuard guard(scores.device());
    ScoreRows rows{scores, target, or_undefined(weight), reduction, ignored, result};
    at::Tensor terms = new_tensor({4, scores.size(0)}, math_type(result)), total;
    at::Tensor copy = records ? new_tensor(scores.sizes(), scores.scalar_type()) : at::Tensor();
    rows.launch("cross_entropy", terms, copy, Faults{});
    at::Tensor loss =
        new_tensor(reduction == at::Reduction::None ? target.sizes() : at::IntArrayRef(), result);
    at::Tensor sums = reduction == at::Reduction::None ? terms : terms.narrow(0, 0, 2).sum(1);
    if (reduction == at::Reduction::Mean) total = sums[1];
    map(ratio, {loss}, {sums[0], total.defined() ? total : number(1)});
    if (!records) return {loss};
    context->set_materialize_grads(false);
    context->save_for_backward({copy, target, rows.weight, terms, total});
    context->saved_data["reduction"] = reduction;
    context->saved_data["ignored"] = ignored;
    return {loss, copy};
  }

  static variable_list backward(AutogradContext* context, variable_list grads) {
    variable_list results(7);
    if (grads[0].defined()) results[0] = through_loss(context, grads[0]);
    if (grads[1].defined()) results[0] = grads[0].defined() ? results[0] + grads[1] : grads[1];
    return results;
  }

  static at::Tensor through_loss(AutogradContext* context, Tensor grad) {
    variable_list saved = context->get_saved_variables();
    ScoreRows rows{saved[0],
                   saved[1],
                   saved[2],
                   context->saved_data["reduction"].toInt(),
                   context->saved_data["ignored"].toInt(),
                   grad.scalar_type()};
    if (at::GradMode::is_enabled() || at::isTensorSubclassLike(grad)) {
      // Higher derivatives and batched gradients come from the composition.
      bool differentiable = at::GradMode::is_enabled();
      at::AutoGradMode recording(true);
      at::Tensor loss = at::native::cross_entropy_loss_symint(
          rows.scores.to(rows.result), rows.target, rows.weight, rows.reduction, rows.ignored, 0);
      return torch::autograd::grad({loss}, {rows.scores}, {grad}, differentiable,
                                   differentiable)[0];
    }
    c10::DeviceGuard guard(rows.scores.device());
    at::Tensor result = new_tensor(rows.scores.sizes(), rows.scores.scalar_type());
    rows.launch("cross_entropy_backward", saved[3], saved[4], grad, grad.dim() ? grad.stride(0) : 0,
                result);
    return result;
  }
};

namespace {

// Plain tensors, of rows of scores and their classes. The composition reports anything invalid.
bool can_fuse(Tensor scores, Tensor target, Tensor weight, at::ScalarType result) {
  for (const at::Tensor* tensor : {&scores, &target, &weight}) {
    if (!tensor->defined()) continue;
    if (at::isTensorSubclassLike(*tensor) || tensor->device() != scores.device() ||
        tensor->is_neg() || tensor->_fw_grad(0).defined()) {
      return false;
    }
  }
  at::ScalarType dtype = scores.scalar_type();
  return (dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16) &&
         scores.dim() == 2 && scores.numel() > 0 && target.scalar_type() == at::kLong &&
         target.sizes() == scores.sizes().slice(0, 1) &&
         (!weight.defined() || (weight.scalar_type() == result && !weight.requires_grad() &&
                                weight.sizes() == scores.sizes().slice(1)));
}

at::Tensor fused(Tensor scores, Tensor target, Optional weight, int64_t reduction, int64_t ignored,
                 at::ScalarType result) {
  std::optional<at::Tensor> given = is_given(weight) ? weight : std::nullopt;
  bool records = at::GradMode::is_enabled() && scores.requires_grad();
  return CrossEntropy::apply(scores, target, given, reduction, ignored, result, records)[0];
}

}  // namespace

at::Tensor cross_entropy_loss(Tensor scores, Tensor target, Optional weight, int64_t reduction,
                              c10::SymInt ignored, double smoothing) {
  if (smoothing == 0 && can_fuse(scores, target, or_undefined(weight), scores.scalar_type()))
    return fused(scores, target, weight, reduction, ignored.expect_int(), scores.scalar_type());
  return at::native::cross_entropy_loss_symint(scores, target, weight, reduction, ignored,
                                               smoothing);
}

// The loss is float32, as on CUDA. The kernel computes in that anyway, and so reads halves as they
// are.
at::Tensor autocast::cross_entropy_loss(Tensor scores, Tensor target, Optional weight,
                                        int64_t reduction, int64_t ignored, double smoothing) {
  c10::impl::ExcludeDispatchKeyGuard once(c10::DispatchKey::AutocastPrivateUse1);
  auto wide = [](const auto& x) { return at::autocast::cached_cast(at::kFloat, x, kDeviceType); };
  std::optional<at::Tensor> wide_weight = wide(weight);
  if (smoothing == 0 && scores.is_privateuseone() && !at::tracer::impl::is_dispatch_enabled() &&
      can_fuse(scores, target, or_undefined(wide_weight), at::kFloat)) {
    return fused(scores, target, wide_weight, reduction, ignored, at::kFloat);
  }
  return at::cross_entropy_loss(wide(scores), wide(target), wide_weight, reduction, ignored,
                                smoothing);
}

}  // namespace ocl::ops
