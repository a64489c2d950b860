// Activations whose expression depends on an argument; the rest are in table.yaml.
#include "generated/activation.h"

#include <ATen/native/Gelu.h>
#include <ATen/ops/empty_like.h>

namespace ocl::ops {
namespace {

bool uses_tanh(std::string_view approximate) {
  return at::native::get_gelutype_enum(approximate) == at::native::GeluType::Tanh;
}

}  // namespace

void gelu_out(at::TensorIteratorBase& iter, Tensor, std::string_view approximate, Tensor) {
  static constexpr Pointwise exact{.inputs = "x", .floating = "x * normal_cdf(x)"};
  static constexpr Pointwise rough{.inputs = "x", .floating = "x * sigmoid(gelu_logit(x))"};
  run(uses_tanh(approximate) ? rough : exact, iter);
}

void gelu_backward_grad_input(at::TensorIteratorBase& iter, Tensor, Tensor,
                              std::string_view approximate, Tensor) {
  static constexpr Pointwise exact{.inputs = "dy x",
                                   .floating = "dy * (normal_cdf(x) + x * normal_pdf(x))"};
  static constexpr Pointwise rough{.inputs = "dy x", .floating = "dy * gelu_tanh_slope(x)"};
  run(uses_tanh(approximate) ? rough : exact, iter);
}

// Like CUDA, it keeps nothing in the buffer.
Two log_sigmoid_forward(Tensor self) {
  static constexpr Pointwise op{.inputs = "x", .floating = "-softplus(-x)"};
  at::Tensor out = at::empty_like(self);
  map(op, {out}, {self});
  return {out, self.new_empty({0})};
}

at::Tensor log_sigmoid_backward(Tensor grad, Tensor self, Tensor) {
  static constexpr Pointwise op{.inputs = "dy x", .floating = "dy * sigmoid(-x)"};
  at::Tensor out = at::empty_like(grad);
  map(op, {out}, {grad, self});
  return out;
}

}  // namespace ocl::ops
