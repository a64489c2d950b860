// Cross-entropy in one kernel each way. It has no operator of its own beneath autograd, so it
// replaces PyTorch's composition above it.
#include "generated/cross_entropy.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/Reduction.h>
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

  template <class... Arguments>
  void launch(const char* name, const Arguments&... arguments) const {
    Variant variant(scores.scalar_type());
    at::Tensor dense = scores.contiguous();
    auto run = [&](const char* file, int64_t items, const auto&... shape) {
      variant.launch(file, name, items, shape..., dense, target.contiguous(), contiguous(weight),
                     ignored, arguments...);
    };
    int64_t count = scores.size(0), classes = scores.size(1);
    if (variant.cpu_schedule) return run("cross_entropy/cpu.cl", count, count, classes);
    variant.fit([&] {
      // The scores' gradient is a new tensor, and so is aligned.
      TeamRows rows = share_rows(variant, count, classes, 1, {dense});
      run("cross_entropy/gpu.cl", rows.count * rows.members, rows);
    });
  }
};

}  // namespace

struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static at::Tensor forward(AutogradContext* context, Tensor scores, Tensor target, Optional weight,
                            int64_t reduction, int64_t ignored) {
    static constexpr Pointwise ratio{.inputs = "a b", .floating = "divided(a, b)"};
    c10::DeviceGuard guard(scores.device());
    ScoreRows rows{scores, target, or_undefined(weight), reduction, ignored};
    at::Tensor terms = new_tensor({4, scores.size(0)}, math_type(scores.scalar_type())), total;
    rows.launch("cross_entropy", terms, Faults{});
    at::Tensor loss =
        new_tensor(reduction == at::Reduction::None ? target.sizes() : at::IntArrayRef(),
                   scores.scalar_type());
    at::Tensor sums = reduction == at::Reduction::None ? terms : terms.narrow(0, 0, 2).sum(1);
    if (reduction == at::Reduction::Mean) total = sums[1];
    map(ratio, {loss}, {sums[0], total.defined() ? total : number(1)});
    context->save_for_backward({scores, target, rows.weight, terms, total});
    context->saved_data["reduction"] = reduction;
    context->saved_data["ignored"] = ignored;
    return loss;
  }

  static variable_list backward(AutogradContext* context, variable_list grads) {
    variable_list saved = context->get_saved_variables(), results(5);
    ScoreRows rows{saved[0], saved[1], saved[2], context->saved_data["reduction"].toInt(),
                   context->saved_data["ignored"].toInt()};
    if (at::GradMode::is_enabled() || at::isTensorSubclassLike(grads[0])) {
      // Higher derivatives and batched gradients come from the composition.
      bool differentiable = at::GradMode::is_enabled();
      at::AutoGradMode recording(true);
      at::Tensor loss = at::native::cross_entropy_loss_symint(rows.scores, rows.target, rows.weight,
                                                              rows.reduction, rows.ignored, 0);
      results[0] =
          torch::autograd::grad({loss}, {rows.scores}, grads, differentiable, differentiable)[0];
      return results;
    }
    c10::DeviceGuard guard(rows.scores.device());
    results[0] = new_tensor(rows.scores.sizes(), rows.scores.scalar_type());
    rows.launch("cross_entropy_backward", saved[3], saved[4], grads[0],
                grads[0].dim() ? grads[0].stride(0) : 0, results[0]);
    return results;
  }
};

namespace {

// Plain tensors, of rows of scores and their classes. The composition reports anything invalid.
bool can_fuse(Tensor scores, Tensor target, Tensor weight) {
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
         (!weight.defined() || (weight.scalar_type() == dtype && !weight.requires_grad() &&
                                weight.sizes() == scores.sizes().slice(1)));
}

}  // namespace

at::Tensor cross_entropy_loss(Tensor scores, Tensor target, Optional weight, int64_t reduction,
                              c10::SymInt ignored, double smoothing) {
  if (smoothing != 0 || !can_fuse(scores, target, or_undefined(weight))) {
    return at::native::cross_entropy_loss_symint(scores, target, weight, reduction, ignored,
                                                 smoothing);
  }
  std::optional<at::Tensor> given = is_given(weight) ? weight : std::nullopt;
  // The composition does not save the scores, so the caller may change them. A copy is also free of
  // their hooks, which the composition in the backward pass would run a second time.
  bool records = at::GradMode::is_enabled() && scores.requires_grad();
  return CrossEntropy::apply(records ? scores.clone(at::MemoryFormat::Contiguous) : scores, target,
                             given, reduction, ignored.expect_int());
}

}  // namespace ocl::ops
