// Triangular solves and factorisations, each by halving down to a panel.
#include "engines/linalg/linalg.h"
#include "engines/matmul/gemm.h"

namespace ocl {

using namespace linalg;

Variant linalg::variant_for(const at::Tensor& a, std::optional<int64_t> rows) {
  if (c10::toRealValueType(a.scalar_type()) != at::kDouble &&
      c10::toRealValueType(a.scalar_type()) != at::kFloat) {
    throw Unsupported(a.scalar_type());
  }
  Variant variant = Variant::any(a.scalar_type());
  variant.lanes = 1;
  if (rows.value_or(0) <= 128) variant.limit_group(64);
  return variant;
}

int64_t linalg::panel_for(int64_t rows) {
  if (on_cpu_schedule()) return kPanel;
  return std::clamp<int64_t>(std::sqrt(kGroupLoads / std::max<int64_t>(rows, 1)), 1, kPanel);
}

namespace {

at::Tensor block(const at::Tensor& a, int64_t top, int64_t bottom, int64_t left, int64_t right) {
  return a.slice(1, top, bottom).slice(2, left, right);
}

void subtract_product(const at::Tensor& c, const at::Tensor& a, const at::Tensor& b) {
  if (c.numel() == 0) return;
  // The operator would take blocks of one matrix for overlapping, and copy the result.
  c.is_complex() ? void(c.baddbmm_(a, b, 1, -1)) : multiply(c, a, b, c, -1, 1);
}

void cholesky_from(const at::Tensor& a, const at::Tensor& info, int32_t first) {
  int64_t n = a.size(1), cut = half_of(n);
  if (n <= kPanel) {
    return launch_for_each(variant_for(a, n), "linalg/factor.cl", "cholesky", n * n * n, a,
                           shape_of(a), info, first);
  }
  at::Tensor corner = block(a, 0, cut, 0, cut), below = block(a, cut, n, 0, cut);
  cholesky_from(corner, info, first);
  solve_triangular(corner.conj(), below.mT(), /*upper=*/false, /*unit_diagonal=*/false);
  subtract_product(block(a, cut, n, cut, n), below, below.mH());
  cholesky_from(block(a, cut, n, cut, n), info, first + cut);
}

// Brings the columns from `cut` to `end` up to date with the factored ones from `begin` to `cut`.
void lu_update(const at::Tensor& a, int64_t begin, int64_t cut, int64_t end) {
  at::Tensor beside = block(a, begin, cut, cut, end);
  solve_triangular(block(a, begin, cut, begin, cut), beside, /*upper=*/false,
                   /*unit_diagonal=*/true);
  subtract_product(block(a, cut, a.size(1), cut, end), block(a, cut, a.size(1), begin, cut),
                   beside);
}

void lu_columns(const at::Tensor& a, const at::Tensor& pivots, const at::Tensor& info, bool pivot,
                int32_t begin, int32_t end) {
  if (int64_t width = end - begin; width <= panel_for(a.size(1))) {
    return launch_for_each(variant_for(a, a.size(1)), "linalg/factor.cl", "lu",
                           width * (width * a.size(1) + 2 * a.size(2)), a, shape_of(a), pivots,
                           info, begin, end, pivot);
  }
  int32_t cut = begin + half_of(end - begin);
  lu_columns(a, pivots, info, pivot, begin, cut);
  lu_update(a, begin, cut, end);
  lu_columns(a, pivots, info, pivot, cut, end);
}

}  // namespace

void solve_triangular(const at::Tensor& a, const at::Tensor& b, bool upper, bool unit_diagonal) {
  int64_t n = a.size(1), cut = half_of(n);
  if (b.numel() == 0) return;
  if (n <= kPanel) {
    Variant variant = variant_for(b);
    if (variant.cpu_schedule && !b.is_complex() && b.size(2) > 4) variant.lanes = 8;
    Extent vectors = ceil_div(b.size(2), variant.lanes);
    int32_t items = to_int32(b.size(0) * vectors.size);
    variant.work = kWorkPerLoad * items * n * n;
    return variant.launch("linalg/solve.cl", "solve_triangular", items, a, shape_of(a), b,
                          shape_of(b), vectors, items, upper, unit_diagonal, a.is_conj());
  }
  std::pair<int64_t, int64_t> first{0, cut}, second{cut, n};
  if (upper) std::swap(first, second);
  auto part = [&](auto rows, auto columns) {
    return block(a, rows.first, rows.second, columns.first, columns.second);
  };
  at::Tensor known = b.slice(1, first.first, first.second);
  at::Tensor rest = b.slice(1, second.first, second.second);
  solve_triangular(part(first, first), known, upper, unit_diagonal);
  subtract_product(rest, part(second, first), known);
  solve_triangular(part(second, second), rest, upper, unit_diagonal);
}

void factor_cholesky(const at::Tensor& a, const at::Tensor& info) {
  cholesky_from(a, info.zero_(), 0);
}

void factor_lu(const at::Tensor& a, const at::Tensor& pivots, const at::Tensor& info, bool pivot) {
  int64_t steps = std::min(a.size(1), a.size(2));
  lu_columns(a, pivots, info.zero_(), pivot, 0, steps);
  lu_update(a, 0, steps, a.size(2));
}

void apply_pivots(const at::Tensor& order, const at::Tensor& pivots, int64_t steps) {
  int32_t items = to_int32(order.size(0));
  Variant::scalar(at::kLong).launch("linalg/solve.cl", "apply_pivots", items, order, pivots, items,
                                    order.size(1), pivots.size(1), steps, Faults{});
}

}  // namespace ocl
