// Eigenvalues of Hermitian matrices and singular values, by Jacobi's rotations of columns. They
// keep G = A V for a unitary V, until V^H G is diagonal or until G's columns are orthogonal. Large
// eigenproblems go by way of a tridiagonal matrix instead.
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/real.h>

#include "engines/linalg/linalg.h"
#include "runtime/tuning.h"

namespace ocl {
namespace {

using namespace linalg;

constexpr int32_t kUsualSweeps = 10, kMostSweeps = 60;
// Up to here one work-group does all the sweeps, with no wait for the host.
constexpr int64_t kMostColumnsForAGroup = 64;

bool is_large(int64_t columns) {
  return columns > kMostColumnsForAGroup ||
         (columns > 1 && choose(current_device(), "spectrum", {"Jacobi", "tridiagonal"}, 0) == 1);
}

// The largest magnitude of each matrix, or 1, as [batch, 1, 1].
at::Tensor scale_of(const at::Tensor& a) {
  at::Tensor scale = a.abs().amax({1, 2}, /*keepdim=*/true);
  return scale.masked_fill_(scale.eq(0), 1);
}

at::Tensor is_not_finite(const at::Tensor& scale) {
  return scale.isfinite().logical_not_().view(-1);
}

struct Rotated {
  at::Tensor g, v;   // for A over `scale`
  at::Tensor scale;  // [batch, 1, 1]
};

Rotated rotate(const at::Tensor& a, bool eigen, bool with_v, const at::Tensor& info) {
  int64_t batch = a.size(0), m = a.size(1), n = a.size(2);
  Variant variant = variant_for(a);  // small groups, as there are many pairs
  if (variant.cpu_schedule && !a.is_complex()) variant.lanes = 8;
  variant.set("EIGEN", eigen);
  // A column of G and then one of V, each padded with zeros to whole vectors.
  int32_t split = to_int32(round_up(m, variant.lanes)),
          length = to_int32(split + with_v * round_up(n, variant.lanes));
  at::Tensor columns = a.new_zeros({batch, n, length});
  Rotated result{columns.narrow(2, 0, m).mT(), columns.narrow(2, split, with_v * n).mT(),
                 scale_of(a)};
  bool large = is_large(n);
  if (large) {
    // The eigenvectors of A^H A are nearly V, which leaves few sweeps to do.
    at::Tensor scaled = a.div(result.scale);
    at::Tensor guess = eigh_by_tridiagonal(scaled.mH().bmm(scaled), /*with_vectors=*/true).second;
    if (with_v) result.v.copy_(guess);
    result.g.copy_(scaled.bmm(guess));
  } else {
    result.g.copy_(a).div_(result.scale);
    result.v.diagonal(0, 1, 2).fill_(1);
  }

  int32_t count = to_int32(n), pairs = (n + 1) / 2;
  if (!large || (variant.cpu_schedule && batch > 1)) {
    launch_for_each(variant, "linalg/jacobi.cl", "all_sweeps", kUsualSweeps * 2.0 * n * n * length,
                    columns, count, split, length, info, kMostSweeps);
  } else {
    for (int sweep = 0; sweep < kMostSweeps && (sweep == 0 || info.any().item<bool>()); ++sweep) {
      info.zero_();
      variant.work = kWorkPerLoad * 2 * columns.numel();
      for (int32_t round = 0; round < 2 * pairs - 1; ++round) {
        variant.fit([&] {
          variant.launch("linalg/jacobi.cl", "one_round", batch * pairs * variant.group(), columns,
                         count, split, length, info, sweep, round);
        });
      }
    }
  }
  info.masked_fill_(is_not_finite(result.scale), 1);
  // One step of Newton and Schulz removes what rounding took from V's orthogonality.
  if (with_v && n > kPanel)
    result.v = result.v.baddbmm(result.v, result.v.mH().bmm(result.v), 1.5, -0.5);
  return result;
}

at::Tensor in_order(const at::Tensor& matrix, const at::Tensor& order) {
  return matrix.gather(2, order.unsqueeze(1).expand_as(matrix));
}

}  // namespace

std::pair<at::Tensor, at::Tensor> eigh(const at::Tensor& a, bool with_vectors,
                                       const at::Tensor& info) {
  if (is_large(a.size(1))) {
    at::Tensor scale = scale_of(a);
    auto [values, vectors] = eigh_by_tridiagonal(a.div(scale), with_vectors);
    info.copy_(is_not_finite(scale));
    return {values.mul_(scale.squeeze(2)), vectors};
  }
  auto [g, v, scale] = rotate(a, /*eigen=*/true, /*with_v=*/true, info);
  auto [values, order] = at::real(v.conj().mul(a.bmm(v)).sum(1)).sort(1);
  return {values, in_order(v, order)};
}

std::array<at::Tensor, 3> svd(const at::Tensor& a, int64_t columns, const at::Tensor& info) {
  int64_t batch = a.size(0), m = a.size(1), n = a.size(2);
  at::Tensor tau = a.new_empty({batch, n});
  auto qr = [&](const at::Tensor& matrix) {
    at::Tensor factors = a.new_empty({batch, n, m}).mT().copy_(matrix);
    factor_qr(factors, tau);
    return factors;
  };
  if (m > 2 * n && m > kMostColumnsForAGroup) {
    at::Tensor factors = qr(a), whole = a.new_zeros({batch, m, columns});
    auto [u, s, v] = svd(factors.narrow(1, 0, n).triu(), std::min(columns, n), info);
    whole.diagonal(0, 1, 2).fill_(1);
    whole.narrow(1, 0, n).narrow(2, 0, u.size(2)).copy_(u);
    apply_reflectors(factors, tau, whole, /*adjoint=*/false);
    return {whole, s, v};
  }
  auto [g, v, scale] = rotate(a, /*eigen=*/false, /*with_v=*/columns > 0, info);
  auto [s, order] = at::linalg_vector_norm(g, 2, 1).sort(1, /*descending=*/true);
  s.mul_(scale.squeeze(2));
  if (columns == 0) return {a.new_empty({batch, m, 0}), s, v};
  // G's columns over their lengths are U, but only a QR also gives those that are missing or zero.
  at::Tensor factors = qr(in_order(g, order)), u = form_q(factors, tau, columns);
  at::Tensor flipped = at::real(factors.diagonal(0, 1, 2)).lt(0).unsqueeze(1);
  v = in_order(v, order);
  return {u, s, v.neg().where(flipped, v)};
}

}  // namespace ocl
