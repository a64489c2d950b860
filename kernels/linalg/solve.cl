// Substitution, and row exchanges.
#include "common/faults.cl"
#include "linalg/matrix.cl"

#ifdef KERNEL_solve_triangular
// A work-item solves for one column of b.
ENTRY solve_triangular(MATRIX(a), MATRIX(b), uint items, int upper, int unit, int conjugated) {
  if (get_global_id(0) >= items) return;
  TAKE_COLUMN(b);
  OPEN_MATRIX(a, batch), OPEN_MATRIX(b, batch);
#define ENTRY_OF(i, j) (conjugated ? conjugate(AT(a, i, j)) : AT(a, i, j))
  for (int n = a_is.rows, step = 0; step < n; ++step) {
    int i = upper ? n - 1 - step : step;
    scalar x = AT(b, i, column);
    for (int j = upper ? i + 1 : 0; j < (upper ? n : i); ++j)
      x -= times(ENTRY_OF(i, j), AT(b, j, column));
    AT(b, i, column) = unit ? x : over(x, ENTRY_OF(i, i));
  }
}
#endif

#ifdef KERNEL_apply_pivots
// A work-item takes one matrix. Pivots count from 1.
ENTRY apply_pivots(OUT(i64, order), IN(i32, pivots), uint items, long rows, long count, long steps,
                   OUT(i64, fault)) {
  long batch = get_global_id(0);
  if (batch >= items) return;
  order += order_offset + batch * rows;
  for (long i = 0; i < steps; ++i) {
    long other = pivots[pivots_offset + batch * count + i] - 1L;
    if (in_range(other, rows, other, fault)) EXCHANGE(order[i], order[other]);
  }
}
#endif
