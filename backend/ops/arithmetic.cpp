// Arithmetic whose expression depends on an argument; the rest is in table.yaml.
#include "generated/arithmetic.h"

#include <ATen/ops/pow.h>

#include "ops/layout.h"

namespace ocl::ops {

void div_out_mode(at::TensorIteratorBase& iter, const at::Tensor&, const at::Tensor&,
                  std::optional<c10::string_view> mode, const at::Tensor&) {
  static constexpr Pointwise exact{.inputs = "a b", .floating = "a / b", .exact_numbers = true};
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

void pow_Tensor_Scalar_out(at::TensorIteratorBase& iter, const at::Tensor&,
                           const at::Scalar& exponent, const at::Tensor&) {
  static constexpr Pointwise general{
      .inputs = "x", .scalars = "y", .floating = "pow(x, y)", .code = "integer_power(x, y)"};
  static constexpr std::pair<double, Pointwise> quick[] = {
      {2, {.inputs = "x", .code = "x * x"}},
      {3, {.inputs = "x", .code = "x * x * x"}},
      {1, {.inputs = "x", .code = "x"}},
      {0.5, {.inputs = "x", .floating = "sqrt(x)"}},
      {-0.5, {.inputs = "x", .floating = "1 / sqrt(x)"}},
      {-1, {.inputs = "x", .floating = "1 / x"}},
      {-2, {.inputs = "x", .floating = "1 / (x * x)"}},
  };
  if (exponent.isComplex()) throw Unsupported(at::kComplexDouble);
  for (const auto& [value, op] : quick) {
    if (exponent.toDouble() == value) return run(op, iter);
  }
  run(general, iter, {exponent});
}

void pow_Scalar_out(const at::Scalar& self, const at::Tensor& exponent, const at::Tensor& out) {
  at::Tensor result = out;
  at::pow_out(result, at::native::wrapped_scalar_tensor(self), exponent);
}

}  // namespace ocl::ops
