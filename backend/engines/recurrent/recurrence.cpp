#include "engines/recurrent/recurrence.h"

#include <ATen/ops/constant_pad_nd.h>

#include "engines/matmul/gemm.h"

namespace ocl {
namespace {

// A step's rows among the tokens.
struct TimeStep {
  int32_t first = 0, count = 0;
};

std::vector<TimeStep> steps_of(const Recurrence& layer) {
  std::vector<TimeStep> steps;
  for (int64_t first = 0; int64_t count : layer.counts)
    steps.push_back({to_int32(std::exchange(first, first + count)), to_int32(count)});
  if (layer.reversed) std::ranges::reverse(steps);
  return steps;
}

// The fields that a token keeps for the backward pass, of which the old hidden state is the last.
int64_t fields_of(const Recurrence& layer) {
  return layer.kind == Recurrence::lstm ? 6 : layer.gates() + 1 + (layer.kind == Recurrence::gru);
}

// Launches the kernels of kernels/recurrent/steps.cl. They do a small step's product themselves.
class Stepper {
 public:
  // `weight` is [gates, width, width], with the dimension that is summed over last.
  Stepper(const Recurrence& layer, const at::Tensor& weight)
      : variant_(weight.scalar_type()), width_(to_int32(weight.size(1))) {
    variant_.widen_vectors();
    if (!variant_.cpu_schedule) variant_.lanes = 1;
    samples_ = !variant_.cpu_schedule ? 1 : variant_.lanes == 16 ? 4 : 3;
    int64_t block = variant_.cpu_schedule ? variant_.lanes : 32, batch = layer.counts[0];
    variant_.set("LSTM", layer.kind == Recurrence::lstm).set("GRU", layer.kind == Recurrence::gru);
    variant_.set("TANH", layer.kind == Recurrence::tanh).set("GATES", layer.gates());
    variant_.set("FIELDS", fields_of(layer)).set("SAMPLES", samples_).set("BLOCK", block);
    if (variant_.cpu_schedule ? width_ > 1024 : batch * weight.numel() > 1 << 23) return;
    at::Tensor padded = at::constant_pad_nd(weight, {0, 0, 0, round_up(width_, block) - width_});
    panels_ = padded.unflatten(1, {-1, block}).permute({1, 3, 0, 2}).contiguous();
  }

  bool needs_product() const { return !panels_.defined(); }

  // For the next launch, which under the gpu schedule also adds up the splits.
  void multiply(const at::Tensor& product, const at::Tensor& rows, const at::Tensor& weight) {
    Product described = product_of(product, rows, weight);
    if (!variant_.cpu_schedule) described.unmerged = &splits_;
    ocl::multiply(std::move(described));
  }

  template <class... Arguments>
  void launch(const char* name, int64_t samples, const at::Tensor& product, TimeStep step,
              TimeStep other, const Arguments&... arguments) {
    Extent groups = ceil_div(samples, samples_), vectors = ceil_div(width_, variant_.lanes);
    int32_t items = to_int32(int64_t{groups.size} * vectors.size);
    variant_.launch("recurrent/steps.cl", name, items, groups, vectors, width_, panels_, product,
                    splits_, to_int32(splits_.defined() ? splits_.size(0) : 0), step.first,
                    step.count, other.first, other.count, arguments...);
    splits_.reset();
  }

 private:
  Variant variant_;
  int32_t width_;
  int64_t samples_;  // for a work-item
  at::Tensor panels_, splits_;
};

at::Tensor running_copy(const at::Tensor& state) {
  if (!state.defined()) return {};
  return state.new_empty(state.sizes(), math_type(state.scalar_type())).copy_(state);
}

at::Tensor stored_like(const at::Tensor& state, const at::Tensor& like) {
  return state.defined() ? state.to(like.scalar_type()) : state;
}

}  // namespace

Recurrence::Values Recurrence::forward(const Values& input, const at::Tensor& weight,
                                       const at::Tensor& bias, at::Tensor* saved) const {
  int64_t tokens = input.rows.size(0), width = weight.size(1);
  Stepper stepper(*this, weight.unflatten(0, {-1, width}));
  at::Tensor given = input.rows.contiguous(), first = input.h.contiguous();
  at::Tensor out = given.new_empty({tokens, width}), h = first.clone(), c = running_copy(input.c);
  at::Tensor added = bias.defined() ? bias.contiguous() : bias, kept, product;
  if (saved) kept = *saved = given.new_empty({tokens, fields_of(*this), width});
  if (stepper.needs_product()) product = given.new_empty({h.size(0), weight.size(0)});
  for (TimeStep before; TimeStep step : steps_of(*this)) {
    if (product.defined())
      stepper.multiply(product.narrow(0, 0, step.count), h.narrow(0, 0, step.count), weight.t());
    stepper.launch("step_forward", step.count, product, step, before, given, added, first, out, h,
                   c, kept);
    before = step;
  }
  return {out, h, stored_like(c, h)};
}

Recurrence::Gradients Recurrence::backward(const Values& grads, const at::Tensor& weight,
                                           const at::Tensor& saved) const {
  int64_t tokens = saved.size(0), width = weight.size(1);
  Stepper stepper(*this, weight.unflatten(0, {-1, width}).mT());
  at::Tensor dy = grads.rows.contiguous(), dh = running_copy(grads.h), dc = running_copy(grads.c);
  at::Tensor dinput = dy.new_empty({tokens, weight.size(0)}), product;
  at::Tensor dhidden = kind == gru ? dy.new_empty(dinput.sizes()) : dinput;
  if (stepper.needs_product()) product = dy.new_empty(dh.sizes());
  std::vector<TimeStep> steps = steps_of(*this);
  std::ranges::reverse(steps);
  steps.emplace_back();  // which only carries the first step's gradient to the first state
  for (TimeStep later; TimeStep step : steps) {
    if (product.defined() && later.count)
      stepper.multiply(product.narrow(0, 0, later.count),
                       dhidden.narrow(0, later.first, later.count), weight);
    stepper.launch("step_backward", std::max(step.count, later.count), product, step, later, dy,
                   saved, dinput, dhidden, dh, dc);
    later = step;
  }
  return {{dinput, stored_like(dh, dy), stored_like(dc, dy)}, dhidden, saved.select(1, -1)};
}

}  // namespace ocl
