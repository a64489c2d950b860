// Bunch and Kaufman's factorisation of symmetric or Hermitian matrices, in LAPACK's lower format:
// D has blocks of size 1 and 2, and both pivots of a block of 2 are negative.
#include "common/faults.cl"
#include "linalg/matrix.cl"

#define MIRROR(x) (hermitian ? conjugate(x) : (x))

// Solves [[top, beside], [below, bottom]] x = (*first, *second), scaled as LAPACK does.
INLINE void solve_block(scalar top, scalar beside, scalar below, scalar bottom, scalar* first,
                        scalar* second) {
  scalar a = over(top, beside), d = over(bottom, below), x = over(*first, beside),
         y = over(*second, below);
  scalar determinant = times(a, d) - from_real(1);
  *first = over(times(d, x) - y, determinant), *second = over(times(a, y) - x, determinant);
}

#ifdef KERNEL_factor_ldl
// A work-group factors one matrix, and keeps both triangles of what is left up to date.
ENTRY factor_ldl(MATRIX(a), OUT(i32, pivots), OUT(i32, info), int hermitian) {
  const real growth = K(0.6403882032022076);  // (1 + sqrt(17)) / 8
  int n = a_is.rows, k = 0;
  OPEN_MATRIX(a, GROUP_ID);
  pivots += pivots_offset + GROUP_ID * n;
  info += info_offset + GROUP_ID;
  SHARE(i, 0, n) {
    for (int j = 0; j < i; ++j) AT(a, j, i) = MIRROR(AT(a, i, j));
    if (hermitian) AT(a, i, i) = from_real(real_part(AT(a, i, i)));
  }
  do {
    MEET();
    real corner = pivot_size(AT(a, k, k)), in_column = 0, in_row = 0;
    int other = k, size = 1;
    for (int i = k + 1; i < n; ++i) {
      if (pivot_size(AT(a, i, k)) > in_column) in_column = pivot_size(AT(a, i, k)), other = i;
    }
    for (int j = k; j < n; ++j) in_row = fmax(in_row, j == other ? 0 : pivot_size(AT(a, other, j)));
    bool singular = !(corner + in_column > 0);
    if (singular || corner >= growth * in_column ||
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
    SHARE(i, last + 1, singular ? 0 : n) {
      scalar first = AT(a, i, k), second = size == 2 ? AT(a, i, last) : from_real(0);
      if (size == 1) first = over(first, AT(a, k, k));
      if (size == 2)
        solve_block(AT(a, k, k), AT(a, last, k), AT(a, k, last), AT(a, last, last), &first,
                    &second);
      for (int j = last + 1; j < n; ++j)
        AT(a, i, j) -= times(first, AT(a, k, j)) + times(second, AT(a, last, j));
      if (hermitian) AT(a, i, i) = from_real(real_part(AT(a, i, i)));
      AT(a, i, last) = second, AT(a, i, k) = first;
    }
    if (MEMBER == 0) {
      pivots[k] = pivots[last] = size == 1 ? other + 1 : -(other + 1);
      if (singular && *info == 0) *info = k + 1;
    }
    k += size;
  } while (k < n);
}
#endif

#ifdef KERNEL_solve_ldl
// A work-item solves for one column of b.
ENTRY solve_ldl(MATRIX(a), MATRIX(b), IN(i32, pivots), uint items, int hermitian, OUT(i64, fault)) {
  TAKE_COLUMN(b);
  int n = a_is.rows;
  OPEN_MATRIX(a, batch), OPEN_MATRIX(b, batch);
  pivots += pivots_offset + (long)batch * n;
#define X(i) AT(b, i, column)
  for (int k = 0, last; k < n; k = last + 1) {
    last = k + (pivots[k] < 0);
    long other = abs(pivots[k]) - 1L;
    if (!in_range(other, n, other, fault) || !in_range(last, n, last, fault)) return;
    EXCHANGE(X(last), X(other));
    for (int j = k; j <= last; ++j) {
      for (int i = last + 1; i < n; ++i) X(i) -= times(AT(a, i, j), X(j));
    }
    scalar first = X(k), second = X(last);
    if (last == k) first = over(first, hermitian ? from_real(real_part(AT(a, k, k))) : AT(a, k, k));
    if (last > k)
      solve_block(AT(a, k, k), MIRROR(AT(a, last, k)), AT(a, last, k), AT(a, last, last), &first,
                  &second);
    X(last) = second, X(k) = first;
  }
  for (int last = n - 1, k; last >= 0; last = k - 1) {
    k = last - (pivots[last] < 0);
    long other = abs(pivots[last]) - 1L;
    if (!in_range(other, n, other, fault) || !in_range(k, n, k, fault)) return;
    for (int j = k; j <= last; ++j) {
      for (int i = last + 1; i < n; ++i) X(j) -= times(MIRROR(AT(a, i, j)), X(i));
    }
    EXCHANGE(X(last), X(other));
  }
}
#endif
