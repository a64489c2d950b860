// Reflectors I - tau v v^H, where v is 1 on the diagonal of `a` and stored below it. A
// work-group makes those of one panel, and a work-item applies them to one column.
#include "linalg/matrix.cl"

// A work-group turns one narrow panel into R and its reflectors.
ENTRY make_reflectors(OUT(T, a_data), MatrixShape a_shape, OUT(T, tau_data),
                      MatrixShape tau_shape) {
  local scalar shared[GROUP];
  local real sizes[GROUP];
  local int places[GROUP];
  Matrix a = matrix_of(a_data, a_shape, GROUP_ID);
  Matrix tau = matrix_of(tau_data, tau_shape, GROUP_ID);
  int j = 0;
  do {
    // The length below the diagonal, scaled so that no square leaves the range.
    real scale = 0, squares = 0;
    int unused = 0;
    scalar top = AT(a, j, j);
    SHARE(i, j + 1, a.rows) scale = fmax(scale, pivot_size(AT(a, i, j)));
    group_largest(&scale, &unused, sizes, places);
    // A deficient matrix leaves columns of denormal numbers, which have too few digits for this.
    real largest = fmax(scale, pivot_size(top));
    real boost = largest < 0x1p-60f ? 0x1p60f : largest > 0x1p60f ? 0x1p-60f : 1;
    scale *= boost, top *= boost;
    SHARE(i, j + 1, a.rows) {
      squares += squared_magnitude(AT(a, i, j) * boost / (scale > 0 ? scale : 1));
    }
    real below = sqrt(real_part(group_sum(from_real(squares), shared))) * scale;

    bool needed = below != 0 || imaginary_part(top) != 0;
    scalar image =
        needed ? from_real(-copysign(hypot(magnitude(top), below), real_part(top))) : top;
    scalar factor = needed ? (image - top) / real_part(image) : from_real(0);
    SHARE(i, j + 1, needed ? a.rows : 0) AT(a, i, j) = over(AT(a, i, j) * boost, top - image);
    if (MEMBER == 0) AT(a, j, j) = image / boost, AT(tau, 0, j) = factor;
    for (int k = j + 1; k < a.columns; ++k) {
      scalar dot = MEMBER == 0 ? AT(a, j, k) : from_real(0);
      SHARE(i, j + 1, a.rows) dot += times(conjugate(AT(a, i, j)), AT(a, i, k));
      dot = times(conjugate(factor), group_sum(dot, shared));
      SHARE(i, j + 1, a.rows) AT(a, i, k) -= times(AT(a, i, j), dot);
      if (MEMBER == 0) AT(a, j, k) -= dot;
    }
    MEET();
  } while (++j < a.columns);
}

// A work-item applies all the reflectors to one short column of c.
ENTRY apply_reflectors(OUT(T, a_data), MatrixShape a_shape, OUT(T, tau_data), MatrixShape tau_shape,
                       OUT(T, c_data), MatrixShape c_shape, uint items, int adjoint) {
  uint item = get_global_id(0);
  if (item >= items) return;
  uint batch = item / c_shape.columns, column = item % c_shape.columns;
  Matrix a = matrix_of(a_data, a_shape, batch);
  Matrix tau = matrix_of(tau_data, tau_shape, batch);
  Matrix c = matrix_of(c_data, c_shape, batch);
  for (int step = 0; step < tau.columns; ++step) {
    int j = adjoint ? step : tau.columns - 1 - step;
    scalar dot = AT(c, j, column);
    for (int i = j + 1; i < c.rows; ++i) dot += times(conjugate(AT(a, i, j)), AT(c, i, column));
    dot = times(adjoint ? conjugate(AT(tau, 0, j)) : AT(tau, 0, j), dot);
    AT(c, j, column) -= dot;
    for (int i = j + 1; i < c.rows; ++i) AT(c, i, column) -= times(AT(a, i, j), dot);
  }
}
