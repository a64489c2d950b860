// A work-group makes the reflectors that clear one matrix's columns from `begin` to `end`, below
// the subdiagonal. Column k of `v` gets the whole vector, in the rows that it acts on. If
// `applies`, the group also reflects the rest of the matrix from both sides.
#include "eig/reflector.cl"

ENTRY clear_columns(OUT(T, a_data), MatrixShape a_shape, OUT(T, v_data), MatrixShape v_shape,
                    OUT(T, taus), int begin, int end, int applies) {
  local scalar shared[GROUP];
  local real sizes[GROUP];
  local int places[GROUP];
  Matrix a = matrix_of(a_data, a_shape, GROUP_ID);
  Matrix v = matrix_of(v_data, v_shape, GROUP_ID);
  int n = a.rows, k = begin;
  taus += GROUP_ID * v.columns;
  do {
    scalar top = AT(a, k + 1, k), tau, shrink;
    real largest = 0, squares = 0;
    int unused = 0;
    SHARE(i, k + 1, n) largest = fmax(largest, pivot_size(AT(a, i, k)));
    group_largest(&largest, &unused, sizes, places);
    real unit = unit_near(largest);
    SHARE(i, k + 2, n) squares += squared_magnitude(AT(a, i, k) / unit);
    squares = real_part(group_sum(from_real(squares), shared));
    scalar image = reflector_for(top / unit, squares, &tau, &shrink) * unit;
    SHARE(i, k + 1, n) {
      AT(v, i, k) = i == k + 1 ? from_real(1) : times(AT(a, i, k) / unit, shrink);
      AT(a, i, k) = i == k + 1 ? image : from_real(0);
    }
    if (MEMBER == 0) taus[k] = tau;
    int reach = applies && squares > 0 ? n : 0;
    MEET();
    SHARE(j, k + 1, reach) {
      scalar dot = 0;
      for (int i = k + 1; i < n; ++i) dot += times(conjugate(AT(v, i, k)), AT(a, i, j));
      dot = times(conjugate(tau), dot);
      for (int i = k + 1; i < n; ++i) AT(a, i, j) -= times(AT(v, i, k), dot);
    }
    MEET();
    SHARE(i, 0, reach) {
      scalar dot = 0;
      for (int j = k + 1; j < n; ++j) dot += times(AT(a, i, j), AT(v, j, k));
      dot = times(tau, dot);
      for (int j = k + 1; j < n; ++j) AT(a, i, j) -= times(dot, conjugate(AT(v, j, k)));
    }
    MEET();
  } while (++k < end);
}
