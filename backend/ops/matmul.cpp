// Products of matrices and vectors.
#include "generated/matmul.h"

#include <ATen/native/Cross.h>
#include <ATen/native/LinearAlgebra.h>
#include <ATen/ops/gelu.h>

#include "engines/matmul/gemm.h"
#include "engines/reduce/reduce.h"

namespace ocl::ops {
namespace {

// Whether writing `out` could change elements of `input` that are still to be read.
bool clashes(Tensor out, Tensor input) {
  return input.defined() && out.is_alias_of(input) &&
         at::get_overlap_status(out, input) != at::MemOverlapStatus::No;
}

// One real product of twice the depth and width: each row of b is followed by itself times i.
at::Tensor complex_product(Tensor a, Tensor b) {
  static constexpr Pointwise turn{
      .inputs = "z", .outputs = "plain turned", .complex = "plain = z; turned = times_i(z);"};
  at::DimVector sizes(b.sizes());
  sizes.insert(sizes.end() - 1, 2);
  at::Tensor rows = new_tensor(sizes, b.scalar_type());
  map(turn, {rows.select(-2, 0), rows.select(-2, 1)}, {b.resolve_conj()});
  sizes = a.sizes();
  sizes.back() = b.size(-1);
  at::Tensor out = new_tensor(sizes, a.scalar_type());
  auto parts = [](Tensor z) { return at::view_as_real(z).flatten(-2); };
  if (out.numel()) multiply(parts(out), parts(a.resolve_conj()), parts(rows.flatten(-3, -2)));
  return out;
}

// The operands are converted first, or each mix of three dtypes would need a program.
void addr_kernel(at::TensorIterator& iter, const at::Scalar& beta, const at::Scalar& alpha) {
  static constexpr const char* kCode =
      "vec outer = times(times(alpha, a), b); out = is_zero(beta) ? outer : times(beta, x) + "
      "outer;";
  static constexpr Pointwise op{
      .inputs = "x a b", .scalars = "beta alpha", .code = kCode, .complex = kCode};
  auto operand = [&](int i) { return iter.input(i).to(iter.common_dtype()); };
  map(op, {iter.output()}, {operand(0), operand(1), operand(2)}, {beta, alpha},
      iter.common_dtype());
}

void cross_kernel(Tensor out, Tensor a, Tensor b, int64_t dim) {
  static constexpr const char* kCode =
      "x = times(a1, b2) - times(a2, b1); y = times(a2, b0) - times(a0, b2);"
      "z = times(a0, b1) - times(a1, b0);";
  static constexpr Pointwise op{.inputs = "a0 a1 a2 b0 b1 b2",
                                .outputs = "x y z",
                                .floating = kCode,
                                .integral = kCode,
                                .complex = kCode};
  std::vector<at::Tensor> inputs = a.unbind(dim);
  std::ranges::copy(b.unbind(dim), std::back_inserter(inputs));
  map(op, out.unbind(dim), inputs, {}, out.scalar_type());
}

void product(const char* name, Tensor out, Tensor a, Tensor b, Tensor addend = {},
             const at::Scalar& alpha = 1, const at::Scalar& beta = 0,
             std::string_view epilogue = {}) {
  check_same_dtype(name, "mat1", a, "mat2", b);
  check_same_dtype(name, "mat1", a, "input", addend);
  check_same_dtype(name, "mat1", a, "out", out);
  if (a.scalar_type() == at::kBool) throw Unsupported(at::kBool);
  at::assert_no_internal_overlap(out);
  // With a beta of 0 the addend is ignored, NaNs too.
  at::Tensor added =
      addend.defined() && beta.toComplexDouble() != 0.0 ? addend.expand(out.sizes()) : at::Tensor();
  if (a.size(-1) == 0) {
    added.defined() ? out.copy_(added.mul(beta)) : out.zero_();
  } else if (a.is_complex()) {
    at::Tensor result = complex_product(a, b);
    if (!alpha.equal(1)) result.mul_(alpha);
    out.copy_(added.defined() ? result.add_(added, beta) : result);
  } else {
    bool apart =
        clashes(out, a) || clashes(out, b) || (clashes(out, added) && !out.is_set_to(added));
    at::Tensor result = apart ? new_tensor(out.sizes(), out.scalar_type()) : out;
    Product described = product_of(result, a, b, added, alpha, beta);
    described.epilogue.code = epilogue, described.planes = matmul_planes();
    multiply(std::move(described));
    if (apart) out.copy_(result);
  }
}

}  // namespace

void mm_out(Tensor self, Tensor mat2, Tensor out) { product("mm", out, self, mat2); }

void bmm_out(Tensor self, Tensor mat2, Tensor out) { product("bmm", out, self, mat2); }

void addmm_out(Tensor self, Tensor mat1, Tensor mat2, const at::Scalar& beta,
               const at::Scalar& alpha, Tensor out) {
  product("addmm", out, mat1, mat2, self, alpha, beta);
}

void baddbmm_out(Tensor self, Tensor batch1, Tensor batch2, const at::Scalar& beta,
                 const at::Scalar& alpha, Tensor out) {
  product("baddbmm", out, batch1, batch2, self, alpha, beta);
}

void addmv_out(Tensor self, Tensor mat, Tensor vec, const at::Scalar& beta, const at::Scalar& alpha,
               Tensor out) {
  product("addmv", out.unsqueeze(0), vec.unsqueeze(0), mat.t(), self, alpha, beta);
}

at::Tensor dot(Tensor self, Tensor other) {
  TORCH_CHECK(self.dim() == 1 && other.dim() == 1, "1D tensors expected, but got ", self.dim(),
              "D and ", other.dim(), "D tensors");
  TORCH_CHECK(self.dtype() == other.dtype(),
              "dot : expected both vectors to have same dtype, but found ", self.scalar_type(),
              " and ", other.scalar_type());
  TORCH_CHECK(self.numel() == other.numel(), "inconsistent tensor size, expected tensor [",
              self.numel(), "] and src [", other.numel(), "] to have the same number of elements");
  if (self.scalar_type() == at::kBool) throw Unsupported(at::kBool);
  if (self.is_complex()) return self.mul(other).sum();
  at::Tensor out = new_tensor({}, self.scalar_type());
  if (self.numel() == 0) return out.zero_();
  reduce({Reduction::sum, "x0 * x1"}, {out.view(1)}, {self, other}, self.scalar_type());
  return out;
}

at::Tensor vdot(Tensor self, Tensor other) { return ops::dot(self.conj(), other); }

void _addmm_activation_out(Tensor self, Tensor mat1, Tensor mat2, const at::Scalar& beta,
                           const at::Scalar& alpha, bool use_gelu, Tensor out) {
  if (out.is_floating_point() && mat1.size(1) > 0) {
    return product("addmm", out, mat1, mat2, self, alpha, beta,
                   use_gelu ? "return x * normal_cdf(x);" : "return maximum(x, 0);");
  }
  addmm_out(self, mat1, mat2, beta, alpha, out);
  at::Tensor result = out;
  use_gelu ? at::gelu_(result) : result.relu_();
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(addr_stub, &ocl::ops::addr_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(cross_stub, &ocl::ops::cross_kernel)
}  // namespace at::native
