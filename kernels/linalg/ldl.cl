// Bunch and Kaufman's factorisation of symmetric or Hermitian matrices, in LAPACK's lower format:
// D has blocks of size 1 and 2, and both pivots of a block of 2 are negative. Each kernel says
// what its work-groups or work-items compute.
#include "common/faults.cl"
#include "linalg/matrix.cl"

INLINE scalar mirrored(scalar x, bool hermitian) { return hermitian ? conjugate(x) : x; }

// Solves [[top, beside], [below, bottom]] x = (*first, *second), scaled as LAPACK does.
INLINE void solve_block(scalar top, scalar beside, scalar below, scalar bottom, scalar* first,
                        scalar* second) {
  scalar a = over(top, beside), d = over(bottom, below), x = over(*first, beside),
         y = over(*second, below);
  scalar determinant = times(a, d) - from_real(1);
  *first = over(times(d, x) - y, determinant), *second = over(times(a, y) - x, determinant);
}

// Takes the block from `k` to `last` out of one later element. The block's columns hold their
// multipliers by now, and its rows are as they were.
INLINE void eliminate(Matrix a, int i, int j, int k, int last, bool hermitian) {
  scalar x = AT(a, i, j) - times(AT(a, i, k), AT(a, k, j));
  if (last > k) x -= times(AT(a, i, last), AT(a, last, j));
  AT(a, i, j) = hermitian && i == j ? from_real(real_part(x)) : x;
}

// A work-group factors the columns from `begin` to `end` of one matrix, and keeps both triangles of
// what is left up to date. With `sizes`, it leaves that to update_ldl, and notes the block's size
// there. That is 0 for a singular column, and for the second of a block, whose pivot is set.
ENTRY factor_ldl(OUT(T, a_data), MatrixShape a_shape, OUT(i32, pivots), OUT(i32, info),
                 OUT(i32, sizes), int hermitian, int begin, int end) {
  local real largest[GROUP];
  local int places[GROUP];
  const real growth = K(0.6403882032022076);  // (1 + sqrt(17)) / 8
  Matrix a = matrix_of(a_data, a_shape, GROUP_ID);
  int n = a.rows, k = begin;
  pivots += GROUP_ID * n;
  info += GROUP_ID;
  do {
    MEET();
    bool done = pivots[k] != 0;
    real corner = pivot_size(AT(a, k, k)), in_column = 0, in_row = 0;
    int other = k, size = 1, unused = 0;
    SHARE(i, k + 1, n) {
      if (pivot_size(AT(a, i, k)) > in_column) in_column = pivot_size(AT(a, i, k)), other = i;
    }
    group_largest(&in_column, &other, largest, places);
    SHARE(j, k, n) in_row = fmax(in_row, j == other ? 0 : pivot_size(AT(a, other, j)));
    group_largest(&in_row, &unused, largest, places);
    bool idle = done || !(corner + in_column > 0);
    if (idle || corner >= growth * in_column ||
        corner >= growth * in_column * (in_column / in_row)) {
      other = k;
    } else if (pivot_size(AT(a, other, other)) < growth * in_row) {
      size = 2;
    }
    int last = k + size - 1;
    MEET();
    SHARE(j, k, n) EXCHANGE(AT(a, last, j), AT(a, other, j));
    MEET();
    SHARE(i, k, n) EXCHANGE(AT(a, i, last), AT(a, i, other));
    MEET();
    SHARE(i, last + 1, idle ? 0 : n) {
      scalar first = AT(a, i, k), second = AT(a, i, last);
      if (size == 1) first = over(first, AT(a, k, k));
      if (size == 2)
        solve_block(AT(a, k, k), AT(a, last, k), AT(a, k, last), AT(a, last, last), &first,
                    &second);
      AT(a, i, last) = second, AT(a, i, k) = first;
      for (int j = last + 1; j < (sizes ? 0 : n); ++j) eliminate(a, i, j, k, last, hermitian);
    }
    if (MEMBER == 0 && sizes) sizes[GROUP_ID] = idle ? 0 : size;
    if (MEMBER == 0 && !done) {
      pivots[k] = pivots[last] = size == 1 ? other + 1 : -(other + 1);
      if (idle && *info == 0) *info = k + 1;
    }
    k += size;
  } while (k < end);
}

// A work-item updates one element beyond column `k`.
ENTRY update_ldl(OUT(T, a_data), MatrixShape a_shape, IN(i32, sizes), int hermitian, int k,
                 long batches) {
  long rest = a_shape.rows - k - 1, line = get_global_id(0) / rest, batch = line / rest;
  if (batch >= batches) return;
  Matrix a = matrix_of(a_data, a_shape, batch);
  int i = k + 1 + get_global_id(0) % rest, j = k + 1 + line % rest;
  int last = k + sizes[batch] - 1;
  if (last >= k && min(i, j) > last) eliminate(a, i, j, k, last, hermitian);
}

// A work-item solves for one column of b, in n steps forward and n back. A launch takes those from
// `begin` to `end`.
ENTRY solve_ldl(OUT(T, a_data), MatrixShape a_shape, OUT(T, b_data), MatrixShape b_shape,
                IN(i32, pivots), uint items, int hermitian, int begin, int end, OUT(i64, fault)) {
  uint item = get_global_id(0);
  if (item >= items) return;
  uint batch = item / b_shape.columns, column = item % b_shape.columns;
  Matrix a = matrix_of(a_data, a_shape, batch);
  Matrix b = matrix_of(b_data, b_shape, batch);
  int n = a.rows;
  pivots += (long)batch * n;
  for (int k = 0, last; k < n; k = last + 1) {
    last = k + (pivots[k] < 0);
    long other = abs(pivots[k]) - 1L;
    if (!in_range(other, n, other, fault) || !in_range(last, n, last, fault)) return;
    if (k < begin || k >= end) continue;
    EXCHANGE(AT(b, last, column), AT(b, other, column));
    for (int j = k; j <= last; ++j) {
      for (int i = last + 1; i < n; ++i) AT(b, i, column) -= times(AT(a, i, j), AT(b, j, column));
    }
    scalar first = AT(b, k, column), second = AT(b, last, column);
    if (last == k) first = over(first, hermitian ? from_real(real_part(AT(a, k, k))) : AT(a, k, k));
    if (last > k)
      solve_block(AT(a, k, k), mirrored(AT(a, last, k), hermitian), AT(a, last, k),
                  AT(a, last, last), &first, &second);
    AT(b, last, column) = second, AT(b, k, column) = first;
  }
  for (int last = n - 1, k; last >= 0; last = k - 1) {
    k = last - (pivots[last] < 0);
    long other = abs(pivots[last]) - 1L;
    if (!in_range(other, n, other, fault) || !in_range(k, n, k, fault)) return;
    if (2 * n - 1 - last < begin || 2 * n - 1 - last >= end) continue;
    for (int j = k; j <= last; ++j) {
      for (int i = last + 1; i < n; ++i)
        AT(b, j, column) -= times(mirrored(AT(a, i, j), hermitian), AT(b, i, column));
    }
    EXCHANGE(AT(b, last, column), AT(b, other, column));
  }
}
