// The stubs behind torch.linalg. PyTorch checks the arguments, and hands over batches to overwrite.
#include "generated/linalg.h"

#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/TransposeType.h>
#include <ATen/ops/arange.h>

#include "engines/linalg/linalg.h"

namespace ocl::ops {
namespace {

using at::native::TransposeType;

// With one batch dimension ahead of its last `dims`. It is a view where the strides allow.
at::Tensor batched(Tensor tensor, int64_t dims = 2) {
  at::DimVector sizes{c10::multiply_integers(tensor.sizes().slice(0, tensor.dim() - dims))};
  sizes.append(tensor.sizes().end() - dims, tensor.sizes().end());
  return tensor.reshape(sizes);
}

// An input's matrices or vectors, one for each matrix of `other`.
at::Tensor batched_like(Tensor tensor, Tensor other, int64_t dims = 2) {
  at::DimVector sizes(other.sizes().slice(0, other.dim() - 2));
  sizes.append(tensor.sizes().end() - dims, tensor.sizes().end());
  return batched(tensor.expand(sizes), dims);
}

// A batched() tensor to write to, which store() brings back if it is a copy.
struct Target : at::Tensor {
  explicit Target(Tensor given, int64_t dims = 2)
      : at::Tensor(dims == 2 ? batched(given) : batched(given, dims).contiguous()), given(given) {}

  void store() const {
    if (!is_alias_of(given)) given.copy_(reshape(given.sizes()));
  }

  at::Tensor given;
};

template <class... Targets>
void store(const Targets&... targets) {
  (targets.store(), ...);
}

at::Tensor transposed(Tensor a, TransposeType how) {
  return how == TransposeType::NoTranspose ? a : how == TransposeType::Transpose ? a.mT() : a.mH();
}

// PyTorch means the matrix's memory to be read by columns, whatever its strides and lazy flags.
void triangular_kernel(Tensor given, Tensor rhs, bool left, bool upper, TransposeType how,
                       bool unit) {
  Target b(stored(rhs));
  at::Tensor a =
      transposed(batched_like(stored(given.mT().is_contiguous() ? given : given.mT()), rhs), how);
  upper ^= how != TransposeType::NoTranspose;
  left ? solve_triangular(a, b, upper, unit) : solve_triangular(a.mT(), b.mT(), !upper, unit);
  b.store();
}

void cholesky_kernel(Tensor given, Tensor infos, bool upper) {
  Target a(given), info(infos.view({-1}), 0);
  if (a.numel()) factor_cholesky(upper ? a.mT() : a, info);
  store(a, info);
}

at::Tensor& cholesky_inverse_kernel(at::Tensor& result, at::Tensor& infos, bool upper) {
  at::Tensor factor = batched(result), inverse = factor.new_zeros(factor.sizes());
  if (result.numel() == 0) return result;
  inverse.diagonal(0, 1, 2).fill_(1);
  solve_triangular(upper ? factor.mH() : factor, inverse, /*upper=*/false, /*unit_diagonal=*/false);
  auto [singular, first] = factor.diagonal(0, 1, 2).eq(0).max(1);
  infos.copy_(first.add_(1).mul_(singular).view(infos.sizes()));
  return result.copy_(inverse.mH().bmm(inverse).view(result.sizes()));
}

void lu_kernel(Tensor given, Tensor pivot_rows, Tensor infos, bool pivot) {
  Target a(given), pivots(pivot_rows, 1), info(infos, 0);
  factor_lu(a, pivots, info, pivot);
  store(a, pivots, info);
}

void unpack_pivots_kernel(at::TensorIterator& iter, int64_t steps, int64_t) {
  if (steps == 0 || iter.numel() == 0) return;
  Target order(iter.tensor(0), 1);
  apply_pivots(order, batched(iter.tensor(1), 1).contiguous(), steps);
  order.store();
}

void lu_solve_kernel(Tensor factors, Tensor pivots, Tensor rhs, TransposeType how) {
  if (rhs.numel() == 0) return;
  Target b(rhs);
  at::Tensor lu = transposed(batched_like(factors, rhs), how);
  int64_t n = b.size(1);
  at::Tensor order = at::arange(n, b.options().dtype(at::kLong)).repeat({b.size(0), 1});
  apply_pivots(order, batched_like(pivots, rhs, 1).contiguous(), n);
  order = order.unsqueeze(2).expand_as(b);
  bool plain = how == TransposeType::NoTranspose;
  at::Tensor x = plain ? b.gather(1, order) : b.clone();
  solve_triangular(lu, x, /*upper=*/false, /*unit_diagonal=*/plain);
  solve_triangular(lu, x, /*upper=*/true, /*unit_diagonal=*/!plain);
  plain ? b.copy_(x) : b.scatter_(1, order, x);
  b.store();
}

void ldl_kernel(Tensor given, Tensor pivot_rows, Tensor infos, bool upper, bool hermitian) {
  TORCH_INTERNAL_ASSERT(!upper, "torch.linalg has only the lower factorisation");
  Target a(given), pivots(pivot_rows, 1), info(infos, 0);
  factor_ldl(a, pivots, info, hermitian);
  store(a, pivots, info);
}

void ldl_solve_kernel(Tensor factors, Tensor pivots, Tensor rhs, bool, bool hermitian) {
  Target b(rhs);
  solve_ldl(batched_like(factors, rhs), batched_like(pivots, rhs, 1).to(at::kInt).contiguous(), b,
            hermitian);
  b.store();
}

void geqrf_kernel(Tensor given, Tensor factors) {
  Target a(given), tau(factors, 1);
  factor_qr(a, tau);
  store(a, tau);
}

at::Tensor& orgqr_kernel(at::Tensor& result, Tensor tau) {
  if (result.numel() == 0) return result;
  return result.copy_(
      form_q(batched(result), batched(tau, 1), result.size(-1)).view(result.sizes()));
}

void ormqr_kernel(Tensor a, Tensor tau, Tensor other, bool left, bool adjoint) {
  // c Q is the adjoint of Q^H c^H.
  at::Tensor view = left ? other : other.mH(), c = batched(view.resolve_conj());
  apply_reflectors(batched(a), batched(tau, 1), c, adjoint == left);
  if (!c.is_alias_of(other)) view.copy_(c.reshape(view.sizes()));
}

void eigh_kernel(Tensor values, Tensor vectors, Tensor infos, bool upper, bool with_vectors) {
  Target info(infos, 0);
  at::Tensor given = batched(vectors), half = upper ? given.triu(1) : given.tril(-1);
  at::Tensor whole = half.add(half.mH()), diagonal = given.diagonal(0, 1, 2);
  whole.diagonal(0, 1, 2).copy_(diagonal.is_complex() ? part(diagonal, 0) : diagonal);
  auto [w, v] = eigh(whole, with_vectors, info);
  values.copy_(w.view(values.sizes()));
  if (with_vectors) vectors.copy_(v.reshape(vectors.sizes()));
  info.store();
}

void svd_kernel(Tensor given, bool full, bool with_vectors, const std::optional<std::string_view>&,
                Tensor left, Tensor values, Tensor right, Tensor infos) {
  Target info(infos, 0);
  bool wide = given.size(-1) > given.size(-2);
  at::Tensor a = batched(wide ? given.mH() : given);
  auto [u, s, v] = svd(a, with_vectors ? a.size(full ? 1 : 2) : 0, info);
  values.copy_(s.view(values.sizes()));
  if (with_vectors) {
    left.copy_((wide ? v : u).reshape(left.sizes()));
    right.copy_((wide ? u : v).mH().reshape(right.sizes()));
  }
  info.store();
}

}  // namespace
}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(triangular_solve_stub, &ocl::ops::triangular_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(cholesky_stub, &ocl::ops::cholesky_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(cholesky_inverse_stub, &ocl::ops::cholesky_inverse_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(lu_factor_stub, &ocl::ops::lu_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(unpack_pivots_stub, &ocl::ops::unpack_pivots_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(lu_solve_stub, &ocl::ops::lu_solve_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(ldl_factor_stub, &ocl::ops::ldl_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(ldl_solve_stub, &ocl::ops::ldl_solve_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(geqrf_stub, &ocl::ops::geqrf_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(orgqr_stub, &ocl::ops::orgqr_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(ormqr_stub, &ocl::ops::ormqr_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(linalg_eigh_stub, &ocl::ops::eigh_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(svd_stub, &ocl::ops::svd_kernel)
}  // namespace at::native
