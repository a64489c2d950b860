// The product of float8 matrices with scales. Their other operators are those of any dtype.
#include "generated/float8.h"

#include "engines/matmul/gemm_problem.h"

namespace ocl::ops {
namespace {

// The most elements of one part's widened operand, or of its sums.
constexpr int64_t kLargestPart = 1 << 25;

void check_operands(Tensor a, Tensor b) {
  TORCH_CHECK(a.dim() == 2, "_scaled_mm: mat1 must be a matrix");
  TORCH_CHECK(b.dim() == 2, "_scaled_mm: mat2 must be a matrix");
  TORCH_CHECK(a.size(1) == b.size(0), "_scaled_mm: mat1 and mat2 shapes cannot be multiplied (",
              a.size(0), "x", a.size(1), " and ", b.size(0), "x", b.size(1), ")");
  TORCH_CHECK(at::isFloat8Type(a.scalar_type()) && at::isFloat8Type(b.scalar_type()),
              "_scaled_mm: expected two float8 matrices, but got ", a.scalar_type(), " and ",
              b.scalar_type());
}

// With one element for each of the result's, though it is not stored.
at::Tensor spread(const char* name, Tensor scale, List for_each_line, Tensor out) {
  TORCH_CHECK_VALUE(
      scale.scalar_type() == at::kFloat && (scale.numel() == 1 || scale.sizes() == for_each_line),
      "_scaled_mm: invalid scaling configuration. ", name,
      " must be float32, with one element or the shape ", for_each_line, ", but it is ",
      scale.scalar_type(), " of the shape ", scale.sizes(),
      ". Scales for blocks are not supported on ocl devices.");
  return (scale.numel() == 1 ? scale.to(out.device()).view({1, 1}) : scale).expand(out.sizes());
}

// A product of few rows is bound by reading b, so it reads float8. Any other is bound by
// arithmetic, and takes bfloat16, which holds every float8 value and has the matrix units.
at::ScalarType type_to_multiply(Tensor a, Tensor b) {
  bool few = gemm::has_few_rows(a.size(0), b.size(1), a.size(1));
  return few && a.dtype() == b.dtype() ? a.scalar_type() : at::kBFloat16;
}

void finish(Tensor out, Tensor sums, Tensor left, Tensor right, Tensor bias, Tensor divisor) {
  static constexpr Pointwise plain{.inputs = "sum left right bias",
                                   .floating = "sum * left * right + bias"};
  static constexpr Pointwise divided{.inputs = "sum left right bias divisor",
                                     .floating = "divided(sum * left * right + bias, divisor)"};
  divisor.defined() ? map(divided, {out}, {sums, left, right, bias, divisor}, {}, at::kFloat)
                    : map(plain, {out}, {sums, left, right, bias}, {}, at::kFloat);
}

}  // namespace

// Sums stay in float32 until they are scaled.
at::Tensor _scaled_mm(Tensor a, Tensor b, Tensor scale_a, Tensor scale_b, Optional bias,
                      Optional scale_result, std::optional<at::ScalarType> out_dtype, bool) {
  at::Tensor added = or_undefined(bias), divisor = or_undefined(scale_result);
  Devices devices = Devices("_scaled_mm").add("mat1", a).add("mat2", b).add("bias", added);
  for (Tensor scale : {scale_a, scale_b, divisor}) {
    if (scale.defined() && scale.dim() > 0) devices.add("a scale", scale);
  }
  check_operands(a, b);
  int64_t m = a.size(0), k = a.size(1), n = b.size(1);
  TORCH_CHECK(!added.defined() || (added.numel() == n && added.is_floating_point()),
              "_scaled_mm: the bias must be ", n, " floating-point numbers, but it is ",
              added.numel(), " of ", added.scalar_type());
  TORCH_CHECK(!divisor.defined() || (divisor.numel() == 1 && divisor.scalar_type() == at::kFloat),
              "_scaled_mm: scale_result must be a float32 scalar");
  at::ScalarType dtype = out_dtype.value_or(a.scalar_type()), operand = type_to_multiply(a, b);
  TORCH_CHECK(at::isFloatingType(dtype), "_scaled_mm: out_dtype must be floating-point, not ",
              dtype);
  TORCH_CHECK(a.is_privateuseone(), "_scaled_mm: a scale is on an ocl device, but mat1 is on ",
              a.device());
  at::Tensor out = new_tensor({m, n}, dtype);
  at::Tensor left = spread("scale_a", scale_a, {m, 1}, out);
  at::Tensor right = spread("scale_b", scale_b, {1, n}, out);
  divisor = divisor.defined() && at::isFloat8Type(dtype) ? divisor.to(a.device()).squeeze()
                                                         : at::Tensor();
  if (added.defined()) added = added.reshape(n);

  int64_t room = std::min(kLargestPart, workspace_cap() / 4);
  int64_t depth = operand == at::kBFloat16 ? std::max<int64_t>(k, 1) : 1;
  int64_t columns = std::clamp<int64_t>(room / depth, 1, std::max<int64_t>(n, 1));
  int64_t rows = std::max<int64_t>(room / std::max(depth, columns), 1);
  for (int64_t j = 0; j < n; j += columns) {
    at::Tensor some_b = b.slice(1, j, j + columns).to(operand);
    for (int64_t i = 0; i < m; i += rows) {
      auto part_of = [&](Tensor all) { return all.slice(0, i, i + rows).slice(1, j, j + columns); };
      at::Tensor result = part_of(out), sums = new_tensor(result.sizes(), at::kFloat);
      k ? multiply(sums, a.slice(0, i, i + rows).to(operand), some_b) : void(sums.zero_());
      finish(result, sums, part_of(left), part_of(right),
             added.defined() ? added.slice(0, j, j + columns) : number(0), divisor);
    }
  }
  return out;
}

at::Tensor& _scaled_mm_out(Tensor a, Tensor b, Tensor scale_a, Tensor scale_b, Optional bias,
                           Optional scale_result, std::optional<at::ScalarType> out_dtype,
                           bool fast, at::Tensor& out) {
  Devices("_scaled_mm").add("mat1", a).add("out", out);
  return copy_to_outs(ops::_scaled_mm(a, b, scale_a, scale_b, bias, scale_result,
                                      out_dtype.value_or(out.scalar_type()), fast),
                      out);
}

}  // namespace ocl::ops
