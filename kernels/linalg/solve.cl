// Substitution, with a work-item for each vector of columns, and row exchanges, with one for each
// matrix.
#include "common/extent.cl"
#include "common/faults.cl"
#include "linalg/matrix.cl"

INLINE scalar entry_of(Matrix a, int i, int j, bool conjugated) {
  return conjugated ? conjugate(AT(a, i, j)) : AT(a, i, j);
}

// There are at most 32 rows.
ENTRY solve_triangular(OUT(T, a_data), MatrixShape a_shape, OUT(T, b_data), MatrixShape b_shape,
                       Extent vectors, uint items, int upper, int unit, int conjugated) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int column = peel(&batch, vectors) * LANES;
  Matrix a = matrix_of(a_data, a_shape, batch);
  Matrix b = matrix_of(b_data, b_shape, batch);
#if LANES > 1
  // Each unknown is taken out of all the later rows, so that no step waits for the one before.
  vec held[32];
  int n = a.rows, count = b.columns - column;
  for (int i = 0; i < n; ++i) held[i] = READ(T, &AT(b, i, column), b.column, count);
  for (int step = 0; step < n; ++step) {
    int j = upper ? n - 1 - step : step;
    vec x = unit ? held[j] : held[j] / AT(a, j, j);
    for (int i = upper ? 0 : j + 1; i < (upper ? j : n); ++i) held[i] -= AT(a, i, j) * x;
    WRITE(T, &AT(b, j, column), b.column, count, x);
  }
#else
  for (int n = a.rows, step = 0; step < n; ++step) {
    int i = upper ? n - 1 - step : step;
    scalar x = AT(b, i, column);
    for (int j = upper ? i + 1 : 0; j < (upper ? n : i); ++j)
      x -= times(entry_of(a, i, j, conjugated), AT(b, j, column));
    AT(b, i, column) = unit ? x : over(x, entry_of(a, i, i, conjugated));
  }
#endif
}

// Pivots count from 1.
ENTRY apply_pivots(OUT(i64, order), IN(i32, pivots), uint items, long rows, long count, long steps,
                   OUT(i64, fault)) {
  long batch = get_global_id(0);
  if (batch >= items) return;
  order += batch * rows;
  for (long i = 0; i < steps; ++i) {
    long other = pivots[batch * count + i] - 1L;
    if (in_range(other, rows, other, fault)) EXCHANGE(order[i], order[other]);
  }
}
