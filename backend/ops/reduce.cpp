// Sums, products, extremes, spreads and norms over any dimensions.
#include "generated/reduce.h"

#include <ATen/native/ReduceOpsUtils.h>
#include <ATen/ops/complex.h>

#include "engines/reduce/reduce.h"

namespace ocl::ops {
namespace {

using at::native::DimMask;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The dimensions of a tensor that a call reduces. None named means all of them.
struct Over {
  const at::Tensor& input;
  DimMask mask;
  bool keepdim;

  Over(Tensor input, at::OptionalIntArrayRef dims = std::nullopt, bool keepdim = false)
      : input(input), mask(at::native::make_dim_mask(dims, input.dim())), keepdim(keepdim) {}

  Over(Tensor input, std::optional<int64_t> dim, bool keepdim)
      : Over(input, dim ? at::IntArrayRef(*dim) : at::IntArrayRef(), keepdim) {}

  // The same dimensions of another tensor.
  Over of(Tensor other) const {
    Over same(other, at::OptionalIntArrayRef(), keepdim);
    same.mask = mask;
    return same;
  }

  int64_t count() const {
    int64_t count = 1;
    for (int64_t d = 0; d < input.dim(); ++d) count *= mask[d] ? input.size(d) : 1;
    return count;
  }

  at::Tensor new_output(at::ScalarType dtype) const {
    at::DimVector sizes;
    for (int64_t d = 0; d < input.dim(); ++d) {
      if (!mask[d] || keepdim) sizes.push_back(mask[d] ? 1 : input.size(d));
    }
    return new_tensor(sizes, dtype);
  }

  // Over no elements, every output is `if_empty`. The input is first rounded to `dtype`.
  void run(const Reduction& op, std::vector<at::Tensor> outputs, at::ScalarType dtype,
           const at::Scalar& if_empty = 0, const at::Scalar& parameter = 0) const {
    for (at::Tensor& output : outputs) {
      if (!output.defined()) continue;
      Devices("a reduction").add("input", input).add("out", output);
      at::assert_no_internal_overlap(output);
      if (input.numel() == 0 && output.numel() > 0) output.fill_(if_empty);
      output = at::native::review_reduce_result(output, input.dim(), mask, keepdim);
    }
    if (input.numel() == 0) return;
    if (at::isComplexType(dtype)) return run_complex(op, outputs[0], parameter);
    bool exact = at::promoteTypes(input.scalar_type(), dtype) == dtype &&
                 (input.scalar_type() == dtype || dtype == math_type(dtype));
    reduce(op, outputs, {exact ? input : input.to(dtype)}, dtype, parameter);
  }

  // A sum takes the parts as one more dimension. A product is the end of a scan.
  void run_complex(const Reduction& op, Tensor out, const at::Scalar& parameter) const {
    at::Tensor source = input.to(out.scalar_type());
    if (op.kind == Reduction::sum) {
      return reduce(op, {at::view_as_real(out)}, {at::view_as_real(source)},
                    c10::toRealValueType(out.scalar_type()), parameter);
    }
    if (op.kind != Reduction::product) throw Unsupported(out.scalar_type());
    for (int64_t d = 0; d < source.dim(); ++d) {
      if (mask[d]) source = source.cumprod(d).narrow(d, -1, 1);
    }
    out.copy_(source);
  }
};

void test(Reduction::Kind kind, const Over& over, Tensor out) {
  if (over.input.is_complex()) return test(kind, over.of(over.input.ne(0)), out);
  over.run({kind, "truth(x0 != 0)"}, {out}, over.input.scalar_type(), kind == Reduction::min);
}

// For any and all, an empty list of dimensions means none.
Over exactly(Tensor input, at::OptionalIntArrayRef dims, bool keepdim) {
  Over over(input, dims, keepdim);
  if (dims && dims->empty()) over.mask.reset();
  return over;
}

at::Tensor extreme(const char* name, Reduction::Kind kind, Tensor self) {
  TORCH_CHECK(self.numel() > 0, name,
              "(): Expected reduction dim to be specified for input.numel() == 0. Specify the "
              "reduction dim with the 'dim' argument.");
  at::Tensor out = new_tensor({}, self.scalar_type());
  Over(self).run({kind}, {out}, self.scalar_type());
  return out;
}

Two spread(const Over& over, const std::optional<at::Scalar>& correction, bool take_root,
           bool with_mean) {
  at::ScalarType dtype = over.input.scalar_type();
  TORCH_CHECK(at::isFloatingType(dtype) || at::isComplexType(dtype),
              "std and var only support floating point and complex dtypes");
  if (at::isComplexType(dtype)) {
    auto [real, real_mean] = spread(over.of(part(over.input, 0)), correction, false, with_mean);
    auto [imaginary, imaginary_mean] =
        spread(over.of(part(over.input, 1)), correction, false, with_mean);
    real.add_(imaginary);
    return {take_root ? real.sqrt_() : real,
            with_mean ? at::complex(real_mean, imaginary_mean) : real_mean};
  }
  double freedom = over.count() - correction.value_or(1).toDouble();
  at::Tensor out = over.new_output(floating(dtype));
  at::Tensor mean = with_mean ? over.new_output(dtype) : at::Tensor();
  if (freedom <= 0) {
    TORCH_WARN(take_root ? "std" : "var",
               "(): degrees of freedom is <= 0. Correction should be strictly less than the "
               "reduction factor (input numel divided by output numel).");
  }
  over.run({Reduction::moments, "x0",
            take_root ? "square_root(divided(total, p))" : "divided(total, p)"},
           {out, mean}, dtype, kNan, std::max(freedom, 0.0));
  return {out, mean};
}

}  // namespace

void sum_IntList_out(Tensor self, at::OptionalIntArrayRef dim, bool keepdim,
                     std::optional<at::ScalarType>, Tensor out) {
  Over(self, dim, keepdim).run({Reduction::sum}, {out}, out.scalar_type());
}

at::Tensor nansum(Tensor self, at::OptionalIntArrayRef dim, bool keepdim,
                  std::optional<at::ScalarType> dtype) {
  if (self.is_complex()) return self.masked_fill(self.isnan(), 0).sum(dim, keepdim, dtype);
  Over over(self, dim, keepdim);
  at::Tensor out = over.new_output(at::native::get_dtype_from_self(self, dtype, true));
  if (self.is_floating_point() && !out.is_floating_point())
    return self.nan_to_num().sum(dim, keepdim, dtype);
  over.run({Reduction::sum, "x0 == x0 ? x0 : (vec)0"}, {out}, out.scalar_type());
  return out;
}

at::Tensor count_nonzero_dim_IntList(Tensor self, List dim) {
  return (self.scalar_type() == at::kBool ? self : self.ne(0)).sum(dim);
}

// The exclusive or of the elements' bits, as float64 or int64.
void hash_tensor_out(Tensor self, List dim, bool keepdim, int64_t mode, Tensor out) {
  TORCH_CHECK(mode == 0, "Unknown hash_tensor mode: ", mode);
  if (self.is_complex()) throw Unsupported(self.scalar_type());
  at::Tensor bits = self.to(self.is_floating_point() ? at::kDouble : at::kLong).view(at::kLong);
  Over(bits, dim, keepdim).run({Reduction::exclusive_or}, {out}, at::kLong);
}

void aminmax_out(Tensor self, std::optional<int64_t> dim, bool keepdim, Tensor min, Tensor max) {
  Over(self, dim, keepdim).run({Reduction::min}, {min}, self.scalar_type());
  Over(self, dim, keepdim).run({Reduction::max}, {max}, self.scalar_type());
}

void mean_out(Tensor self, at::OptionalIntArrayRef dim, bool keepdim, std::optional<at::ScalarType>,
              Tensor out) {
  Over over(self, dim, keepdim);
  floating(c10::toRealValueType(out.scalar_type()));
  over.run({Reduction::sum, "x0", "divided(total, p)"}, {out}, out.scalar_type(),
           out.is_complex() ? at::Scalar(c10::complex(kNan, kNan)) : kNan, over.count());
}

void prod_int_out(Tensor self, int64_t dim, bool keepdim, std::optional<at::ScalarType>,
                  Tensor out) {
  Over(self, std::optional(dim), keepdim).run({Reduction::product}, {out}, out.scalar_type(), 1);
}

at::Tensor prod(Tensor self, std::optional<at::ScalarType> dtype) {
  at::Tensor out = new_tensor({}, at::native::get_dtype_from_self(self, dtype, true));
  Over(self).run({Reduction::product}, {out}, out.scalar_type(), 1);
  return out;
}

void amax_out(Tensor self, List dim, bool keepdim, Tensor out) {
  Over(self, dim, keepdim).run({Reduction::max}, {out}, self.scalar_type());
}

void amin_out(Tensor self, List dim, bool keepdim, Tensor out) {
  Over(self, dim, keepdim).run({Reduction::min}, {out}, self.scalar_type());
}

at::Tensor max(Tensor self) { return extreme("max", Reduction::max, self); }
at::Tensor min(Tensor self) { return extreme("min", Reduction::min, self); }

void max_dim_max(Tensor self, int64_t dim, bool keepdim, Tensor values, Tensor indices) {
  Over(self, std::optional(dim), keepdim)
      .run({Reduction::argmax}, {values, indices}, self.scalar_type());
}

void min_dim_min(Tensor self, int64_t dim, bool keepdim, Tensor values, Tensor indices) {
  Over(self, std::optional(dim), keepdim)
      .run({Reduction::argmin}, {values, indices}, self.scalar_type());
}

void argmax_out(Tensor self, std::optional<int64_t> dim, bool keepdim, Tensor out) {
  Over(self, dim, keepdim).run({Reduction::argmax}, {at::Tensor(), out}, self.scalar_type());
}

void argmin_out(Tensor self, std::optional<int64_t> dim, bool keepdim, Tensor out) {
  Over(self, dim, keepdim).run({Reduction::argmin}, {at::Tensor(), out}, self.scalar_type());
}

void any_out(Tensor self, int64_t dim, bool keepdim, Tensor out) {
  test(Reduction::max, Over(self, std::optional(dim), keepdim), out);
}

void any_dims_out(Tensor self, at::OptionalIntArrayRef dim, bool keepdim, Tensor out) {
  test(Reduction::max, exactly(self, dim, keepdim), out);
}

void any_all_out(Tensor self, Tensor out) { test(Reduction::max, Over(self), out); }

void all_out(Tensor self, int64_t dim, bool keepdim, Tensor out) {
  test(Reduction::min, Over(self, std::optional(dim), keepdim), out);
}

void all_dims_out(Tensor self, at::OptionalIntArrayRef dim, bool keepdim, Tensor out) {
  test(Reduction::min, exactly(self, dim, keepdim), out);
}

void all_all_out(Tensor self, Tensor out) { test(Reduction::min, Over(self), out); }

at::Tensor var_correction(Tensor self, at::OptionalIntArrayRef dim,
                          const std::optional<at::Scalar>& correction, bool keepdim) {
  return std::get<0>(spread({self, dim, keepdim}, correction, false, false));
}

at::Tensor std_correction(Tensor self, at::OptionalIntArrayRef dim,
                          const std::optional<at::Scalar>& correction, bool keepdim) {
  return std::get<0>(spread({self, dim, keepdim}, correction, true, false));
}

Two var_mean_correction(Tensor self, at::OptionalIntArrayRef dim,
                        const std::optional<at::Scalar>& correction, bool keepdim) {
  return spread({self, dim, keepdim}, correction, false, true);
}

Two std_mean_correction(Tensor self, at::OptionalIntArrayRef dim,
                        const std::optional<at::Scalar>& correction, bool keepdim) {
  return spread({self, dim, keepdim}, correction, true, true);
}

void linalg_vector_norm_out(Tensor self, const at::Scalar& ord, at::OptionalIntArrayRef dim,
                            bool keepdim, std::optional<at::ScalarType>, Tensor out) {
  at::Tensor sizes =
      self.is_complex() ? self.to(c10::toComplexType(out.scalar_type())).abs() : self;
  floating(sizes.scalar_type());
  Over over(sizes, dim, keepdim);
  double p = ord.toDouble();
  Reduction op{Reduction::sum, "pow(fabs(x0), p)", "pow(total, 1 / p)"};
  if (p == 2) op = {Reduction::sum, "x0 * x0", "square_root(total)"};
  if (p == 1 || (p != 0 && over.count() == 1)) op = {Reduction::sum, "fabs(x0)"};
  if (p == 0) op = {Reduction::sum, "truth(x0 != 0)"};
  if (std::isinf(p)) op = {p > 0 ? Reduction::max : Reduction::min, "fabs(x0)"};
  over.run(op, {out}, out.scalar_type(), p < 0 ? INFINITY : 0.0, p);
}

}  // namespace ocl::ops
