// Activations whose expression depends on an argument; the rest are in table.yaml.
#include "generated/activation.h"

#include <ATen/native/Gelu.h>

namespace ocl::ops {
namespace {

bool uses_tanh(c10::string_view approximate) {
  return at::native::get_gelutype_enum(approximate) == at::native::GeluType::Tanh;
}

}  // namespace

void gelu_out(at::TensorIteratorBase& iter, const at::Tensor&, c10::string_view approximate,
              const at::Tensor&) {
  static constexpr Pointwise exact{.inputs = "x", .floating = "x * normal_cdf(x)"};
  static constexpr Pointwise rough{.inputs = "x", .floating = "x * sigmoid(gelu_logit(x))"};
  run(uses_tanh(approximate) ? rough : exact, iter);
}

void gelu_backward_grad_input(at::TensorIteratorBase& iter, const at::Tensor&, const at::Tensor&,
                              c10::string_view approximate, const at::Tensor&) {
  static constexpr Pointwise exact{.inputs = "dy x",
                                   .floating = "dy * (normal_cdf(x) + x * normal_pdf(x))"};
  static constexpr Pointwise rough{.inputs = "dy x", .floating = "dy * gelu_tanh_slope(x)"};
  run(uses_tanh(approximate) ? rough : exact, iter);
}

}  // namespace ocl::ops
