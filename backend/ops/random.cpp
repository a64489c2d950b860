// Random fills and dropout. Values depend on the generator alone, not on the device or schedule.
#include "generated/random.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/UnaryOps.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/searchsorted.h>

namespace ocl::ops {
namespace {

using Generator = std::optional<at::Generator>;

// Elements in memory order: `out` is dense. See kernels/random/fill.cl for the rest.
template <class... Arguments>
void draw(Variant& variant, const char* name, Tensor out, const Generator& generator,
          const Arguments&... arguments) {
  int64_t per_block = c10::elementSize(variant.math) == 8 ? 2 : 4;
  int64_t vectors = ceil_div(out.numel(), 8 * per_block) * 8 / variant.lanes;
  int32_t per_item = variant.cpu_schedule ? 256 : 1;
  variant.launch("random/fill.cl", name, ceil_div(vectors, per_item), out, out.numel(), per_item,
                 Draw{generator}, arguments...);
}

void fill(const at::TensorBase& base, const char* formula, at::ScalarType math,
          const Generator& generator, const at::Scalar& a, const at::Scalar& b) {
  at::Tensor self(base);
  fill_contiguous(self, [&](Tensor out) {
    Variant variant(math);
    variant.type("RESULT", out.scalar_type()).set(formula, 1);
    draw(variant, "fill", out, generator, a, b);
  });
}

at::ScalarType real_math(const at::TensorBase& self) {
  return math_type(floating(self.scalar_type()));
}

void uniform_kernel(at::TensorIteratorBase& iter, double from, double to, Generator generator) {
  fill(iter.tensor(0), "UNIFORM", real_math(iter.tensor(0)), generator, from, to);
}

void normal_kernel(const at::TensorBase& self, double mean, double std, Generator generator) {
  fill(self, "NORMAL", real_math(self), generator, mean, std);
}

void exponential_kernel(at::TensorIteratorBase& iter, double rate, Generator generator) {
  TORCH_CHECK(at::isFloatingType(iter.dtype()),
              "Exponential distribution is a continuous probability distribution. dtype must be a "
              "floating point but you specified ",
              iter.dtype());
  double least = iter.dtype() == at::kHalf && std::isfinite(rate) ? 0x1p-24 : 0;
  fill(iter.tensor(0), "EXPONENTIAL", real_math(iter.tensor(0)), generator, rate, least);
}

void cauchy_kernel(at::TensorIteratorBase& iter, double median, double sigma, Generator generator) {
  fill(iter.tensor(0), "CAUCHY", real_math(iter.tensor(0)), generator, median, sigma);
}

void log_normal_kernel(at::TensorIteratorBase& iter, double mean, double std, Generator generator) {
  fill(iter.tensor(0), "LOG_NORMAL", real_math(iter.tensor(0)), generator, mean, std);
}

void geometric_kernel(at::TensorIteratorBase& iter, double p, Generator generator) {
  fill(iter.tensor(0), "GEOMETRIC", iter.dtype() == at::kDouble ? at::kDouble : at::kFloat,
       generator, -std::log1p(-p), 1);
}

// With replacement; PyTorch draws without it by itself.
void multinomial_kernel(at::Tensor& out, Tensor weights, int64_t, Generator generator) {
  need_workspace(weights.numel() * sizeof(int64_t));
  at::Tensor sums = weights.to(real_math(weights)).cumsum(-1), total = sums.narrow(-1, -1, 1);
  at::_assert_async(weights.ge(0).all().logical_and_(total.isfinite().all()),
                    "probability tensor contains either `inf`, `nan` or element < 0");
  at::_assert_async(total.gt(0).all(),
                    "invalid multinomial distribution (sum of probabilities <= 0)");
  // Rounding may let a sum change at a weight of zero, which must never be drawn.
  sums = std::get<0>(sums.masked_fill(weights.eq(0), 0).cummax(-1));
  at::Tensor draws = sums.new_empty(out.sizes()).uniform_(0, 1, generator);
  draws.neg_().add_(1).mul_(sums.narrow(-1, -1, 1));  // above zero, and up to the total
  out.copy_(at::searchsorted(sums, draws).clamp_max_(weights.size(-1) - 1));
}

void bernoulli_scalar_kernel(const at::TensorBase& self, double p, Generator generator) {
  fill(self, "BERNOULLI", at::kFloat, generator, p, 0);
}

void bernoulli_tensor_kernel(const at::TensorBase& base, const at::TensorBase& chances,
                             Generator generator) {
  at::Tensor self(base), p = at::Tensor(chances).to(self.device());
  TORCH_CHECK(p.is_floating_point(), "bernoulli: expected floating-point probabilities, but got ",
              p.scalar_type());
  need_workspace(self.numel() * c10::elementSize(real_math(p)));
  at::_assert_async(p.ge(0).logical_and_(p.le(1)).all(),
                    "bernoulli: expected probabilities from 0 to 1");
  at::Tensor draws = new_tensor(self.sizes(), real_math(p)).uniform_(0, 1, generator);
  self.copy_(draws.lt(*at::expand_inplace(self, p)));
}

// A range of 0 stands for all 2^64 values.
void random_from_to_kernel(at::TensorIteratorBase& iter, uint64_t range, int64_t base,
                           Generator generator) {
  fill(iter.tensor(0), "INTEGER", at::kLong, generator, base, static_cast<int64_t>(range));
}

void random_full_kernel(at::TensorIteratorBase& iter, Generator generator) {
  TORCH_CHECK(
      iter.dtype() == at::kLong || iter.dtype() == at::kUInt64 || at::isFloatingType(iter.dtype()),
      "random_ over all 64 bits handles only int64 and floating-point dtypes");
  random_from_to_kernel(iter, 0, 0, generator);
}

// From zero up to the largest integer below which the dtype holds them all.
void random_kernel(at::TensorIteratorBase& iter, Generator generator) {
  at::ScalarType dtype = iter.dtype();
  int bits = dtype == at::kBool
                 ? 1
                 : std::min<int>(63, 8 * iter.element_size(0) - c10::isSignedType(dtype));
  uint64_t range = uint64_t{1} << bits;
  if (at::isFloatingType(dtype)) {
    range = 1 + (uint64_t{1} << (dtype == at::kDouble  ? 53
                                 : dtype == at::kFloat ? 24
                                 : dtype == at::kHalf  ? 11
                                                       : 8));
  }
  random_from_to_kernel(iter, range, 0, generator);
}

}  // namespace

Two native_dropout(Tensor input, double p, std::optional<bool> train) {
  TORCH_CHECK(p >= 0 && p <= 1, "dropout probability has to be between 0 and 1, but got ", p);
  if (!train.value_or(true)) return {input.clone(), at::ones_like(input, at::kBool)};
  Variant variant(floating(input.scalar_type()));
  at::Tensor source = input.is_non_overlapping_and_dense() ? input : input.contiguous();
  at::Tensor out = at::empty_like(source), mask = at::empty_like(source, at::kBool);
  variant.type("RESULT", out.scalar_type()).use(at::kBool);
  draw(variant, "dropout", out, std::nullopt, source, mask, 1 - p, p < 1 ? 1 / (1 - p) : 0.0);
  if (source.is_same(input)) return {out, mask};
  return {at::empty_like(input).copy_(out), at::empty_like(input, at::kBool).copy_(mask)};
}

at::Tensor native_dropout_backward(Tensor grad, Tensor mask, double scale) {
  static constexpr Pointwise op{
      .inputs = "grad kept", .scalars = "scale", .floating = "grad * kept * scale"};
  if (!grad.is_floating_point()) return grad.mul(mask).mul(scale);
  at::Tensor out = at::empty_like(grad);
  map(op, {out}, {grad, mask}, {scale});
  return out;
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(uniform_stub, &ocl::ops::uniform_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(normal_stub, &ocl::ops::normal_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(exponential_stub, &ocl::ops::exponential_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(cauchy_stub, &ocl::ops::cauchy_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(log_normal_stub, &ocl::ops::log_normal_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(geometric_stub, &ocl::ops::geometric_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(multinomial_with_replacement_stub, &ocl::ops::multinomial_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(bernoulli_scalar_stub, &ocl::ops::bernoulli_scalar_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(bernoulli_tensor_stub, &ocl::ops::bernoulli_tensor_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(random_from_to_stub, &ocl::ops::random_from_to_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(random_full_64_bits_range_stub, &ocl::ops::random_full_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(random_stub, &ocl::ops::random_kernel)
}  // namespace at::native
