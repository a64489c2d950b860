// Products of matrices and vectors.
#include "generated/matmul.h"

#include "engines/gemm.h"
#include "engines/reduce.h"
#include "ops/layout.h"

namespace ocl::ops {
namespace {

// Whether writing `out` could change elements of `input` that are still to be read.
bool clashes(const at::Tensor& out, const at::Tensor& input) {
  return input.defined() && out.is_alias_of(input) &&
         at::get_overlap_status(out, input) != at::MemOverlapStatus::No;
}

void product(const char* name, const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
             const at::Tensor& addend = {}, const at::Scalar& alpha = 1,
             const at::Scalar& beta = 0) {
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
  } else if (clashes(out, a) || clashes(out, b) || (clashes(out, added) && !out.is_set_to(added))) {
    at::Tensor result = new_tensor(out.sizes(), out.scalar_type());
    multiply(result, a, b, added, alpha, beta);
    out.copy_(result);
  } else {
    multiply(out, a, b, added, alpha, beta);
  }
}

}  // namespace

void mm_out(const at::Tensor& self, const at::Tensor& mat2, const at::Tensor& out) {
  product("mm", out, self, mat2);
}

void bmm_out(const at::Tensor& self, const at::Tensor& mat2, const at::Tensor& out) {
  product("bmm", out, self, mat2);
}

void addmm_out(const at::Tensor& self, const at::Tensor& mat1, const at::Tensor& mat2,
               const at::Scalar& beta, const at::Scalar& alpha, const at::Tensor& out) {
  product("addmm", out, mat1, mat2, self, alpha, beta);
}

void baddbmm_out(const at::Tensor& self, const at::Tensor& batch1, const at::Tensor& batch2,
                 const at::Scalar& beta, const at::Scalar& alpha, const at::Tensor& out) {
  product("baddbmm", out, batch1, batch2, self, alpha, beta);
}

void addmv_out(const at::Tensor& self, const at::Tensor& mat, const at::Tensor& vec,
               const at::Scalar& beta, const at::Scalar& alpha, const at::Tensor& out) {
  product("addmv", out.unsqueeze(0), vec.unsqueeze(0), mat.t(), self, alpha, beta);
}

at::Tensor dot(const at::Tensor& self, const at::Tensor& other) {
  TORCH_CHECK(self.dim() == 1 && other.dim() == 1, "1D tensors expected, but got ", self.dim(),
              "D and ", other.dim(), "D tensors");
  check_same_dtype("dot", "self", self, "tensor", other);
  TORCH_CHECK(self.numel() == other.numel(), "inconsistent tensor size, expected tensor [",
              self.numel(), "] and src [", other.numel(), "] to have the same number of elements");
  if (self.scalar_type() == at::kBool) throw Unsupported(at::kBool);
  at::Tensor out = new_tensor({}, self.scalar_type());
  if (self.numel() == 0) return out.zero_();
  reduce({Reduction::sum, "x0 * x1"}, {out.view(1)}, {self, other}, self.scalar_type());
  return out;
}

}  // namespace ocl::ops
