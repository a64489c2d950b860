// Whole LSTM, GRU and plain recurrent layers. They have no operator of their own beneath autograd,
// so they replace PyTorch's composition above it.
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/jit/frontend/tracer.h>

#include <numeric>

#include "engines/recurrent/recurrence.h"
#include "generated/recurrent.h"
#include "runtime/trust.h"

namespace ocl::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Values = Recurrence::Values;

// The same in ordinary operators, for higher derivatives and batched gradients.
variable_list compose(const Recurrence& layer, Values input, Tensor weight, Tensor bias) {
  auto& [given, h, c] = input;
  variable_list rows = given.split_with_sizes(layer.counts);
  for (size_t i = 0; i < rows.size(); ++i) {
    at::Tensor& row = rows[layer.reversed ? rows.size() - 1 - i : i];
    int64_t count = row.size(0);
    at::Tensor old = h.narrow(0, 0, count);
    variable_list x = row.chunk(layer.gates(), 1);
    variable_list y = at::linear(old, weight, bias).chunk(layer.gates(), 1);
    auto gate = [&](int g) { return x[g].add(y[g]); };
    if (layer.kind == Recurrence::lstm) {
      at::Tensor kept = gate(1).sigmoid().mul(c.narrow(0, 0, count));
      at::Tensor cell = kept.addcmul(gate(0).sigmoid(), gate(2).tanh());
      row = gate(3).sigmoid().mul(cell.tanh());
      c = at::cat({cell, c.slice(0, count)});
    } else if (layer.kind == Recurrence::gru) {
      row = x[2].addcmul(gate(0).sigmoid(), y[2]).tanh().lerp(old, gate(1).sigmoid());
    } else {
      row = layer.kind == Recurrence::tanh ? gate(0).tanh() : gate(0).relu();
    }
    h = at::cat({row, h.slice(0, count)});
  }
  variable_list results{at::cat(rows), h};
  if (c.defined()) results.push_back(c);
  return results;
}

}  // namespace

struct Direction : torch::autograd::Function<Direction> {
  // The tensors are the input's part of the gates, the weight, h, and then those of c and the bias
  // that exist.
  static variable_list forward(AutogradContext* context, at::TensorList tensors,
                               const Recurrence& layer, bool records) {
    c10::DeviceGuard guard(tensors[0].device());
    at::Tensor saved;
    auto [out, h, c] = layer.forward(values_in(layer, tensors), tensors[1], bias_in(layer, tensors),
                                     records ? &saved : nullptr);
    variable_list kept = tensors.vec();
    kept.push_back(saved);
    context->save_for_backward(std::move(kept));
    context->saved_data["kind"] = static_cast<int64_t>(layer.kind);
    context->saved_data["counts"] = layer.counts;
    context->saved_data["reversed"] = layer.reversed;
    return c.defined() ? variable_list{out, h, c} : variable_list{out, h};
  }

  static variable_list backward(AutogradContext* context, variable_list grads) {
    Recurrence layer{static_cast<Recurrence::Kind>(context->saved_data["kind"].toInt()),
                     context->saved_data["counts"].toIntVector(),
                     context->saved_data["reversed"].toBool()};
    variable_list tensors = context->get_saved_variables();
    at::Tensor saved = std::move(tensors.back());
    tensors.pop_back();
    variable_list results(tensors.size() + 2);
    if (at::GradMode::is_enabled() || at::areAnyTensorSubclassLike(grads)) {
      bool differentiable = at::GradMode::is_enabled();
      at::AutoGradMode recording(true);
      for (at::Tensor& tensor : tensors)
        tensor = tensor.requires_grad() ? tensor.alias() : tensor.detach().requires_grad_();
      std::ranges::copy(torch::autograd::grad(compose(layer, values_in(layer, tensors), tensors[1],
                                                      bias_in(layer, tensors)),
                                              tensors, grads, differentiable, differentiable),
                        results.begin());
      return results;
    }
    c10::DeviceGuard guard(saved.device());
    grads.resize(3);
    auto [input, hidden, old] = layer.backward({grads[0], grads[1], grads[2]}, tensors[1], saved);
    results[0] = input.rows, results[2] = input.h, results[3] = input.c;
    if (context->needs_input_grad(1)) results[1] = hidden.t().mm(old);
    if (size_t last = tensors.size() - 1;
        bias_in(layer, tensors).defined() && context->needs_input_grad(last)) {
      results[last] = hidden.sum(0);
    }
    return results;
  }

  static Values values_in(const Recurrence& layer, at::TensorList tensors) {
    return {tensors[0], tensors[2], layer.kind == Recurrence::lstm ? tensors[3] : at::Tensor()};
  }

  static at::Tensor bias_in(const Recurrence& layer, at::TensorList tensors) {
    return tensors.size() > 3 + (layer.kind == Recurrence::lstm) ? tensors.back() : at::Tensor();
  }
};

namespace {

// The arguments that all of the operators share.
struct Layers {
  Recurrence::Kind kind;
  at::TensorList states, parameters;
  bool has_biases;
  int64_t layers;
  double dropout;
  bool train, bidirectional;

  // Plain tensors of the right shapes, with no projections. The composition reports anything else.
  bool can_fuse(Tensor input, int64_t rank) const {
    at::ScalarType dtype = input.scalar_type();
    for (at::TensorList list : {at::TensorList(input), states, parameters}) {
      for (const at::Tensor& t : list) {
        if (!t.defined() || at::isTensorSubclassLike(t) || t.device() != input.device() ||
            t.scalar_type() != dtype || t.is_neg() || t._fw_grad(0).defined() || t.numel() == 0) {
          return false;
        }
      }
    }
    int64_t ways = 1 + bidirectional, each = has_biases ? 4 : 2;
    bool served = dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16 ||
                  (dtype == at::kDouble && passes(device(input.get_device()), Feature::fp64));
    if (!served || torch::jit::tracer::isTracing() || input.dim() != rank ||
        states.size() != 1 + (kind == Recurrence::lstm) || states[0].dim() != 3 ||
        states[0].size(0) != layers * ways || states.back().sizes() != states[0].sizes() ||
        std::ssize(parameters) != layers * ways * each) {
      return false;
    }
    int64_t width = states[0].size(2), rows = Recurrence{kind}.gates() * width;
    for (int64_t i = 0; i < std::ssize(parameters); ++i) {
      at::DimVector wanted{rows};
      if (i % each < 2)
        wanted.push_back(i % each ? width : i < ways * each ? input.size(-1) : ways * width);
      if (parameters[i].sizes() != List(wanted)) return false;
    }
    // What a step keeps is at most six times its output.
    int64_t bytes = input.numel() / input.size(-1) * 6 * width * input.itemsize();
    return bytes <= device(input.get_device()).properties.max_buffer_size;
  }

  Three run(at::Tensor rows, std::vector<int64_t> counts) const {
    Recurrence layer{kind, std::move(counts)};
    variable_list last[2];
    for (int64_t i = 0, each = has_biases ? 4 : 2; i < states[0].size(0);) {
      if (i && train && dropout != 0) rows = at::dropout(rows, dropout, true);
      variable_list outs;
      for (int way = 0; way <= bidirectional; ++way, ++i) {
        at::TensorList own = parameters.slice(i * each, each);
        variable_list tensors{at::linear(rows, own[0], has_biases ? own[2] : at::Tensor()), own[1]};
        for (const at::Tensor& state : states) tensors.push_back(state[i]);
        if (has_biases) tensors.push_back(own[3]);
        bool records =
            at::GradMode::is_enabled() && std::ranges::any_of(tensors, &at::Tensor::requires_grad);
        layer.reversed = way;
        variable_list results = Direction::apply(at::TensorList(tensors), layer, records);
        outs.push_back(results[0]);
        for (size_t s = 0; s < states.size(); ++s) last[s].push_back(results[1 + s]);
      }
      rows = bidirectional ? at::cat(outs, 1) : outs[0];
    }
    return {rows, at::stack(last[0]), last[1].empty() ? at::Tensor() : at::stack(last[1])};
  }

  std::optional<Three> on_padded(Tensor input, bool batch_first) const {
    if (!can_fuse(input, 3) || input.size(!batch_first) != states[0].size(1)) return std::nullopt;
    at::Tensor x = batch_first ? input.transpose(0, 1) : input;
    auto [rows, h, c] = run(x.flatten(0, 1), std::vector(x.size(0), x.size(1)));
    rows = at::_unsafe_view(rows, {x.size(0), x.size(1), rows.size(1)});
    return Three{batch_first ? rows.transpose(0, 1) : rows, h, c};
  }

  std::optional<Three> on_packed(Tensor data, Tensor sizes) const {
    if (!can_fuse(data, 2) || at::isTensorSubclassLike(sizes) || sizes.dim() != 1 ||
        sizes.scalar_type() != at::kLong || sizes.numel() == 0) {
      return std::nullopt;
    }
    at::Tensor dense = sizes.contiguous();
    const int64_t* first = dense.const_data_ptr<int64_t>();
    std::vector<int64_t> counts(first, first + dense.numel());
    if (counts[0] != states[0].size(1) || counts.back() < 1 ||
        !std::ranges::is_sorted(counts, std::greater()) ||
        std::reduce(counts.begin(), counts.end()) != data.size(0)) {
      return std::nullopt;
    }
    return run(data, std::move(counts));
  }
};

template <class Result>
Result results_from(const Three& all) {
  if constexpr (std::is_same_v<Result, Three>) {
    return all;
  } else {
    return {std::get<0>(all), std::get<1>(all)};
  }
}

}  // namespace

#define OCL_SHARED has_biases, layers, dropout, train, bidirectional
#define OCL_SHARED_PARAMETERS \
  bool has_biases, int64_t layers, double dropout, bool train, bool bidirectional
// The composition reads the batch sizes on the host, wherever they are.
#define OCL_LAYERS(name, kind, Result, States)                                                  \
  Result name##_input(Tensor input, States states, at::TensorList parameters,                   \
                      OCL_SHARED_PARAMETERS, bool batch_first) {                                \
    auto fused = Layers{kind, states, parameters, OCL_SHARED}.on_padded(input, batch_first);    \
    return fused ? results_from<Result>(*fused)                                                 \
                 : at::native::name(input, states, parameters, OCL_SHARED, batch_first);        \
  }                                                                                             \
  Result name##_data(Tensor data, Tensor given_sizes, States states, at::TensorList parameters, \
                     OCL_SHARED_PARAMETERS) {                                                   \
    at::Tensor sizes = given_sizes.cpu();                                                       \
    auto fused = Layers{kind, states, parameters, OCL_SHARED}.on_packed(data, sizes);           \
    return fused ? results_from<Result>(*fused)                                                 \
                 : at::native::name(data, sizes, states, parameters, OCL_SHARED);               \
  }
OCL_LAYERS(lstm, Recurrence::lstm, Three, at::TensorList)
OCL_LAYERS(gru, Recurrence::gru, Two, Tensor)
OCL_LAYERS(rnn_tanh, Recurrence::tanh, Two, Tensor)
OCL_LAYERS(rnn_relu, Recurrence::relu, Two, Tensor)

}  // namespace ocl::ops
