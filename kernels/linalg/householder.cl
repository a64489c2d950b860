// Reflectors I - tau v v^H, where v is 1 on the diagonal of `a` and stored below it.
#include "linalg/matrix.cl"

#ifdef KERNEL_make_reflectors
// A work-group turns one narrow panel into R and its reflectors.
ENTRY make_reflectors(MATRIX(a), MATRIX(tau)) {
  local scalar shared[GROUP];
  local real sizes[GROUP];
  local int places[GROUP];
  OPEN_MATRIX(a, GROUP_ID), OPEN_MATRIX(tau, GROUP_ID);
  int j = 0;
  do {
    // The length below the diagonal, scaled so that no square leaves the range.
    real scale = 0, squares = 0;
    int unused = 0;
    scalar top = AT(a, j, j);
    SHARE(i, j + 1, a_is.rows) scale = fmax(scale, pivot_size(AT(a, i, j)));
    group_largest(&scale, &unused, sizes, places);
    // A deficient matrix leaves columns of denormal numbers, which have too few digits for this.
    real largest = fmax(scale, pivot_size(top));
    real boost = largest < 0x1p-60f ? 0x1p60f : largest > 0x1p60f ? 0x1p-60f : 1;
    scale *= boost, top *= boost;
    SHARE(i, j + 1, a_is.rows) {
      squares += squared_magnitude(AT(a, i, j) * boost / (scale > 0 ? scale : 1));
    }
    real below = sqrt(real_part(group_sum(from_real(squares), shared))) * scale;

    bool needed = below != 0 || imaginary_part(top) != 0;
    scalar image =
        needed ? from_real(-copysign(hypot(magnitude(top), below), real_part(top))) : top;
    scalar factor = needed ? (image - top) / real_part(image) : from_real(0);
    SHARE(i, j + 1, needed ? a_is.rows : 0) AT(a, i, j) = over(AT(a, i, j) * boost, top - image);
    if (MEMBER == 0) AT(a, j, j) = image / boost, AT(tau, 0, j) = factor;
    for (int k = j + 1; k < a_is.columns; ++k) {
      scalar dot = MEMBER == 0 ? AT(a, j, k) : from_real(0);
      SHARE(i, j + 1, a_is.rows) dot += times(conjugate(AT(a, i, j)), AT(a, i, k));
      dot = times(conjugate(factor), group_sum(dot, shared));
      SHARE(i, j + 1, a_is.rows) AT(a, i, k) -= times(AT(a, i, j), dot);
      if (MEMBER == 0) AT(a, j, k) -= dot;
    }
    MEET();
  } while (++j < a_is.columns);
}
#endif

#ifdef KERNEL_apply_reflectors
// A work-item applies all the reflectors to one short column of c.
ENTRY apply_reflectors(MATRIX(a), MATRIX(tau), MATRIX(c), uint items, int adjoint) {
  if (get_global_id(0) >= items) return;
  TAKE_COLUMN(c);
  OPEN_MATRIX(a, batch), OPEN_MATRIX(tau, batch), OPEN_MATRIX(c, batch);
  for (int step = 0; step < tau_is.columns; ++step) {
    int j = adjoint ? step : tau_is.columns - 1 - step;
    scalar dot = AT(c, j, column);
    for (int i = j + 1; i < c_is.rows; ++i) dot += times(conjugate(AT(a, i, j)), AT(c, i, column));
    dot = times(adjoint ? conjugate(AT(tau, 0, j)) : AT(tau, 0, j), dot);
    AT(c, j, column) -= dot;
    for (int i = j + 1; i < c_is.rows; ++i) AT(c, i, column) -= times(AT(a, i, j), dot);
  }
}
#endif
