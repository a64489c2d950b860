// Rounding to decimals and replacing what is not finite; the rest is in table.yaml.
#include "generated/digits.h"

#include <ATen/native/UnaryOps.h>

#include <cfloat>

namespace ocl::ops {
namespace {

void round_decimals_kernel(at::TensorIteratorBase& iter, int64_t decimals) {
  static constexpr Pointwise finer{
      .inputs = "x", .scalars = "power", .floating = "rint(x * power) / power"};
  static constexpr Pointwise coarser{
      .inputs = "x", .scalars = "power", .floating = "rint(x / power) * power"};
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
}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(round_decimals_stub, &ocl::ops::round_decimals_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(nan_to_num_stub, &ocl::ops::nan_to_num_kernel)
}  // namespace at::native
