// Arithmetic whose expression depends on an argument; the rest is in table.yaml.
#include "generated/arithmetic.h"

#include <ATen/native/UnaryOps.h>
#include <ATen/ops/pow.h>

#include <cfloat>

namespace ocl::ops {
namespace {

void round_decimals_kernel(at::TensorIteratorBase& iter, int64_t decimals) {
  static constexpr Pointwise finer{
      .inputs = "x", .scalars = "power", .floating = "divided(rint(x * power), power)"};
  static constexpr Pointwise coarser{
      .inputs = "x", .scalars = "power", .floating = "rint(divided(x, power)) * power"};
  run(decimals < 0 ? coarser : finer, iter, {std::pow(10.0, std::abs(decimals))});
}

void nan_to_num_kernel(at::TensorIteratorBase& iter, std::optional<double> nan,
                       std::optional<double> above, std::optional<double> below) {
  static constexpr Pointwise op{
      .inputs = "x",
      .scalars = "for_nan above below",
      .floating = "x != x ? for_nan : x == INFINITY ? above : x == -INFINITY ? below : x",
      .complex = "x != x ? for_nan.xx : x == INFINITY ? above.xx : x == -INFINITY ? below.xx : x"};
  at::ScalarType real = c10::toRealValueType(iter.dtype());
  double most = real == at::kDouble  ? DBL_MAX
                : real == at::kFloat ? FLT_MAX
                : real == at::kHalf  ? static_cast<float>(std::numeric_limits<at::Half>::max())
                                     : static_cast<float>(std::numeric_limits<at::BFloat16>::max());
  run(op, iter, {nan.value_or(0), above.value_or(most), below.value_or(-most)});
}

}  // namespace

void div_out_mode(at::TensorIteratorBase& iter, Tensor, Tensor,
                  std::optional<std::string_view> mode, Tensor) {
  static constexpr Pointwise exact{.inputs = "a b",
                                   .floating = "divided(a, b)",
                                   .complex = "over(a, b)",
                                   .soft = "soft_div(a, b)",
                                   .exact_numbers = true};
  static constexpr Pointwise flooring{
      .inputs = "a b", .code = "divide_flooring(a, b)", .exact_numbers = true, .divisor = "b"};
  // PyTorch rounds the quotient of two half-precision tensors before it truncates.
  static constexpr Pointwise truncating{.inputs = "a b",
                                        .floating = "trunc(ROUND(T, divided(a, b)))",
                                        .integral = "divide_truncating(a, b)",
                                        .divisor = "b"};
  static constexpr Pointwise truncating_by_number{
      .inputs = "a b", .code = "divide_truncating(a, b)", .exact_numbers = true, .divisor = "b"};
  if (iter.common_dtype() == at::kBool) throw Unsupported(at::kBool);
  if (!mode) return run(exact, iter);
  run(*mode == "floor" ? flooring : iter.is_scalar(2) ? truncating_by_number : truncating, iter);
}

void pow_Tensor_Scalar_out(at::TensorIteratorBase& iter, Tensor, const at::Scalar& exponent,
                           Tensor) {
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
                                     .complex = "pow(x, y)",
                                     .soft = "soft_pow(x, y)"};
  static constexpr std::pair<double, Pointwise> quick[] = {
      {2, both("times(x, x)")},
      {3, both("times(times(x, x), x)")},
      {1, both("x")},
      {0.5, {.inputs = "x", .floating = "square_root(x)", .complex = "sqrt(x)"}},
      {-0.5, inexact("over(from_real(1), sqrt(x))")},
      {-1, inexact("over(from_real(1), x)")},
      {-2, inexact("over(from_real(1), times(x, x))")},
  };
  bool is_soft = iter.common_dtype() == at::kDouble && !has_fp64();
  for (const auto& [value, op] : quick) {
    if (!is_soft && exponent.toComplexDouble() == value) return run(op, iter);
  }
  run(general, iter, {exponent});
}

void pow_Scalar_out(const at::Scalar& self, Tensor exponent, Tensor out) {
  at::Tensor result = out;
  at::pow_out(result, at::native::wrapped_scalar_tensor(self), exponent);
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(round_decimals_stub, &ocl::ops::round_decimals_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(nan_to_num_stub, &ocl::ops::nan_to_num_kernel)
}  // namespace at::native
