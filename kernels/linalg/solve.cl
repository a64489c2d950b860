// Substitution, and row exchanges.
#include "common/extent.cl"
#include "common/faults.cl"
#include "linalg/matrix.cl"

#ifdef KERNEL_solve_triangular
// A work-item solves for one vector of b's columns. There are at most 32 rows.
ENTRY solve_triangular(MATRIX(a), MATRIX(b), Extent vectors, uint items, int upper, int unit,
                       int conjugated) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int column = peel(&batch, vectors) * LANES;
  OPEN_MATRIX(a, batch), OPEN_MATRIX(b, batch);
#define ENTRY_OF(i, j) (conjugated ? conjugate(AT(a, i, j)) : AT(a, i, j))
#if LANES > 1
  // Each unknown is taken out of all the later rows, so that no step waits for the one before.
  vec held[32];
  int n = a_is.rows, count = b_is.columns - column;
  for (int i = 0; i < n; ++i) held[i] = READ(T, &AT(b, i, column), b_is.column, count);
  for (int step = 0; step < n; ++step) {
    int j = upper ? n - 1 - step : step;
    vec x = unit ? held[j] : held[j] / AT(a, j, j);
    for (int i = upper ? 0 : j + 1; i < (upper ? j : n); ++i) held[i] -= AT(a, i, j) * x;
    WRITE(T, &AT(b, j, column), b_is.column, count, x);
  }
#else
  for (int n = a_is.rows, step = 0; step < n; ++step) {
    int i = upper ? n - 1 - step : step;
    scalar x = AT(b, i, column);
    for (int j = upper ? i + 1 : 0; j < (upper ? n : i); ++j)
      x -= times(ENTRY_OF(i, j), AT(b, j, column));
    AT(b, i, column) = unit ? x : over(x, ENTRY_OF(i, i));
  }
#endif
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
