// Arithmetic whose expression depends on an argument; the rest is in table.yaml.
#include "generated/arithmetic.h"

#include <ATen/ops/pow.h>

#include "ops/layout.h"

namespace ocl::ops {

void div_out_mode(at::TensorIteratorBase& iter, const at::Tensor&, const at::Tensor&,
                  std::optional<std::string_view> mode, const at::Tensor&) {
  static constexpr Pointwise exact{
      .inputs = "a b", .floating = "a / b", .complex = "over(a, b)", .exact_numbers = true};
  static constexpr Pointwise flooring{
      .inputs = "a b", .code = "divide_flooring(a, b)", .exact_numbers = true};
  // PyTorch rounds the quotient of two half-precision tensors before it truncates.
  static constexpr Pointwise truncating{
      .inputs = "a b", .floating = "trunc(ROUND(T, a / b))", .integral = "divide_truncating(a, b)"};
  static constexpr Pointwise truncating_by_number{
      .inputs = "a b", .code = "divide_truncating(a, b)", .exact_numbers = true};
  if (iter.common_dtype() == at::kBool) throw Unsupported(at::kBool);
  if (!mode) return run(exact, iter);
  run(*mode == "floor" ? flooring : iter.is_scalar(2) ? truncating_by_number : truncating, iter);
}

void reciprocal_out(at::TensorIteratorBase& iter, const at::Tensor& self, const at::Tensor& out) {
  static constexpr Pointwise op{.inputs = "x", .floating = "1 / x", .complex = "over(UNITY, x)"};
  static constexpr Pointwise soft{
      .inputs = "x", .code = "reciprocal_of_double(x)", .library = "special/soft_double.cl"};
  // GradScaler takes one in float64 at every step.
  bool emulated = self.scalar_type() == at::kDouble && out.scalar_type() == at::kDouble &&
                  !current_device().properties.has_fp64;
  emulated ? map(soft, {out.view(at::kLong)}, {self.view(at::kLong)}) : run(op, iter);
}

void pow_Tensor_Scalar_out(at::TensorIteratorBase& iter, const at::Tensor&,
                           const at::Scalar& exponent, const at::Tensor&) {
  static constexpr auto both = [](const char* code) {
    return Pointwise{.inputs = "x", .code = code, .complex = code};
  };
  static constexpr auto inexact = [](const char* code) {
    return Pointwise{.inputs = "x", .floating = code, .complex = code};
  };
  static constexpr Pointwise general{.inputs = "x",
                                     .scalars = "y",
                                     .floating = "pow(x, y)",
                                     .code = "integer_power(x, y)",
                                     .complex = "pow(x, y)"};
  static constexpr std::pair<double, Pointwise> quick[] = {
      {2, both("times(x, x)")},
      {3, both("times(times(x, x), x)")},
      {1, both("x")},
      {0.5, inexact("sqrt(x)")},
      {-0.5, inexact("over(from_real(1), sqrt(x))")},
      {-1, inexact("over(from_real(1), x)")},
      {-2, inexact("over(from_real(1), times(x, x))")},
  };
  for (const auto& [value, op] : quick) {
    if (exponent.toComplexDouble() == value) return run(op, iter);
  }
  run(general, iter, {exponent});
}

void pow_Scalar_out(const at::Scalar& self, const at::Tensor& exponent, const at::Tensor& out) {
  at::Tensor result = out;
  at::pow_out(result, at::native::wrapped_scalar_tensor(self), exponent);
}

}  // namespace ocl::ops
