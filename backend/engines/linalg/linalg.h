// Dense linear algebra, in place, on batches [batch, rows, columns] of any strides. Kernels do the
// narrow panels, and matrix products the rest. Results follow LAPACK's conventions.
#pragma once

#include "launch/variant.h"

namespace ocl {

// b = a^-1 b.
void solve_triangular(const at::Tensor& a, const at::Tensor& b, bool upper, bool unit_diagonal);

// `info` is int32 [batch], and `pivots` int32 [batch, steps]; both are contiguous.
// Cholesky's reads and writes the lower triangle, and spoils the upper.
void factor_cholesky(const at::Tensor& a, const at::Tensor& info);
void factor_lu(const at::Tensor& a, const at::Tensor& pivots, const at::Tensor& info, bool pivot);
void factor_ldl(const at::Tensor& a, const at::Tensor& pivots, const at::Tensor& info,
                bool hermitian);
void solve_ldl(const at::Tensor& a, const at::Tensor& pivots, const at::Tensor& b, bool hermitian);

// Makes the first `steps` exchanges of `pivots` in the contiguous int64 [batch, rows] `order`.
void apply_pivots(const at::Tensor& order, const at::Tensor& pivots, int64_t steps);

// Householder reflectors below the diagonal of `a`, with their factors in `tau` [batch, count].
void factor_qr(const at::Tensor& a, const at::Tensor& tau);
// c = Q c, or with `adjoint` Q^H c.
void apply_reflectors(const at::Tensor& a, const at::Tensor& tau, const at::Tensor& c,
                      bool adjoint);
// The first columns of Q.
at::Tensor form_q(const at::Tensor& a, const at::Tensor& tau, int64_t columns);

// These two leave `a` alone. `info` is set where the input is not finite, or Jacobi's method fails.
// Ascending eigenvalues, and eigenvectors, of whole Hermitian matrices.
std::pair<at::Tensor, at::Tensor> eigh(const at::Tensor& a, bool with_vectors,
                                       const at::Tensor& info);
// U, S and V. U has `columns` columns, and `a` at least as many rows as columns.
std::array<at::Tensor, 3> svd(const at::Tensor& a, int64_t columns, const at::Tensor& info);

// Of general finite matrices [batch, n, n], which it leaves alone. The eigenvalues are complex, and
// a real matrix's conjugate pairs are neighbours, with the positive imaginary part first. The
// vectors have the dtype of `a`, so such a pair's are stored as the first one's real and imaginary
// part. `info`, int32 [batch], gets the number of eigenvalues that did not converge. The host
// waits.
std::pair<at::Tensor, at::Tensor> eig(const at::Tensor& a, bool with_vectors,
                                      const at::Tensor& info);

// What the files of this engine share.
namespace linalg {

constexpr int64_t kPanel = 32;

// It follows a matrix among a kernel's arguments.
inline MatrixShape shape_of(const at::Tensor& a) {
  return {a.stride(0), a.stride(1), a.stride(2), to_int32(a.size(1)), to_int32(a.size(2))};
}

// For a kernel whose work-items are on their own, or where a group shares a matrix of `rows` rows.
Variant variant_for(const at::Tensor& a, std::optional<int64_t> rows = std::nullopt);

// The loads that one work-group, and one work-item, may make in a launch: a tenth of a second's on
// a slow GPU. A launch can be split only between groups, and a watchdog resets one that runs long.
constexpr int64_t kGroupLoads = 1 << 25, kItemLoads = 1 << 18;

// The columns that a work-group may factor in one launch, which are fewer in a tall matrix.
int64_t panel_for(int64_t rows);

// As eigh(), for matrices of at least two rows, whose largest elements are not far from 1.
std::pair<at::Tensor, at::Tensor> eigh_by_tridiagonal(const at::Tensor& a, bool with_vectors);

// Where to cut `size` in two, so that the first part is whole panels if there are several.
inline int64_t half_of(int64_t size) { return round_up(size / 2, size > kPanel ? kPanel : 1); }

// Launches a work-group for each matrix of `a`, which makes about so many loads.
template <class... Arguments>
void launch_for_each(Variant variant, const char* file, const char* name, double loads,
                     const at::Tensor& a, const Arguments&... arguments) {
  variant.work = kWorkPerLoad * loads * a.size(0);
  variant.fit([&] { variant.launch(file, name, a.size(0) * variant.group(), a, arguments...); });
}

}  // namespace linalg
}  // namespace ocl
