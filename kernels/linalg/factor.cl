// A work-group factors one narrow panel of one matrix. `info` keeps the first column that fails,
// counted from 1.
#include "linalg/matrix.cl"

ENTRY cholesky(OUT(T, a_data), MatrixShape a_shape, OUT(i32, info), int first) {
  Matrix a = matrix_of(a_data, a_shape, GROUP_ID);
  info += GROUP_ID;
  int j = 0;
  do {
    real square = real_part(AT(a, j, j));
    for (int k = 0; k < j; ++k) square -= squared_magnitude(AT(a, j, k));
    real root = sqrt(square);
    SHARE(i, j + 1, a.rows) {
      scalar x = AT(a, i, j);
      for (int k = 0; k < j; ++k) x -= times(AT(a, i, k), conjugate(AT(a, j, k)));
      AT(a, i, j) = x / root;
    }
    MEET();
    if (MEMBER == 0) {
      AT(a, j, j) = from_real(square > 0 ? root : square);
      if (!(square > 0) && *info == 0) *info = first + j + 1;
    }
  } while (++j < a.rows);
}

// The panel is the columns from `begin` to `end`, but rows are exchanged whole.
ENTRY lu(OUT(T, a_data), MatrixShape a_shape, OUT(i32, pivots), OUT(i32, info), int begin, int end,
         int pivot) {
  local real sizes[GROUP];
  local int places[GROUP];
  Matrix a = matrix_of(a_data, a_shape, GROUP_ID);
  pivots += GROUP_ID * min(a.rows, a.columns);
  info += GROUP_ID;
  int j = begin;
  do {
    real largest = 0;
    int chosen = j;
    SHARE(i, j, pivot ? a.rows : 0) {
      if (pivot_size(AT(a, i, j)) > largest) largest = pivot_size(AT(a, i, j)), chosen = i;
    }
    group_largest(&largest, &chosen, sizes, places);
    SHARE(k, 0, chosen != j ? a.columns : 0) EXCHANGE(AT(a, j, k), AT(a, chosen, k));
    MEET();
    scalar corner = AT(a, j, j);
    if (MEMBER == 0) {
      pivots[j] = chosen + 1;
      if (is_zero(corner) && *info == 0) *info = j + 1;
    }
    SHARE(i, j + 1, is_zero(corner) ? 0 : a.rows) AT(a, i, j) = over(AT(a, i, j), corner);
    for (int k = j + 1; k < end; ++k) {
      scalar top = AT(a, j, k);
      SHARE(i, j + 1, a.rows) AT(a, i, k) -= times(AT(a, i, j), top);
    }
    MEET();
  } while (++j < end);
}
