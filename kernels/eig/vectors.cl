// From a Schur form to eigenvalues and eigenvectors. A work-item takes one of them.
#include "eig/roots.cl"

// For a real Schur form `h`. `values` gets the eigenvalues, as [batch, n, 2]. `turn` starts as
// zeros, and becomes the unitary matrix, as [batch, n, n, 2], that makes each block triangular.
ENTRY split_blocks(OUT(T, h_data), MatrixShape h_shape, OUT(T, values), OUT(T, turn), uint items) {
  uint item = get_global_id(0);
  if (item >= items) return;
  uint batch = item / h_shape.columns, column = item % h_shape.columns;
  Matrix h = matrix_of(h_data, h_shape, batch);
  int n = h.rows, j = column;
  bool is_second = j > 0 && AT(h, j, j - 1) != 0;
  bool in_block = is_second || (j + 1 < n && AT(h, j + 1, j) != 0);
  int k = j - is_second;
  real value = AT(h, j, j), imaginary = 0, far = 1, near, c = 0;
  if (in_block) {
    real d = AT(h, k + 1, k + 1);
    c = AT(h, k + 1, k);
    find_roots(AT(h, k, k), AT(h, k, k + 1), c, d, &far, &near, &imaginary);
    value = d + (is_second ? near : far);
  }
  values += 2 * get_global_id(0);
  values[0] = value, values[1] = is_second ? 0 - imaginary : imaginary;
  if (!turn) return;
  real length = hypot(hypot(far, imaginary), c);
  turn += 2 * (((long)batch * n + j) * n + j);
  turn[0] = far / length, turn[1] = (is_second ? -imaginary : imaginary) / length;
  if (in_block) turn[is_second ? -2 * n : 2 * n] = (is_second ? -c : c) / length;
}

// Column j of `x` becomes an eigenvector of the triangular `t`, which ends in row j. This finds its
// rows from `begin` to `end`. They come holding the products with the rows below, which are done.
ENTRY substitute(OUT(T, t_data), MatrixShape t_shape, OUT(T, x_data), MatrixShape x_shape,
                 int begin, int end, uint items) {
  uint item = get_global_id(0);
  if (item >= items) return;
  uint batch = item / x_shape.columns, column = item % x_shape.columns;
  Matrix t = matrix_of(t_data, t_shape, batch);
  Matrix x = matrix_of(x_data, x_shape, batch);
  int j = column;
  scalar value = AT(t, j, j);
  real closest = fmax(EPSILON * pivot_size(value), SMALLEST_NORMAL / EPSILON);
  if (j >= begin && j < end) AT(x, j, j) = from_real(1);
  for (int i = min(j, end) - 1; i >= begin; --i) {
    scalar sum = AT(x, i, j), gap = value - AT(t, i, i);
    for (int k = i + 1; k < min(j + 1, end); ++k) sum += times(AT(t, i, k), AT(x, k, j));
    if (pivot_size(gap) < closest) gap = from_real(closest);  // a repeated eigenvalue
    real above = pivot_size(sum), below = pivot_size(gap);
    if (above > 1024 * below) {
      // The vector would grow out of range, so all of it shrinks.
      for (int k = begin; k <= j; ++k) AT(x, k, j) *= below / above;
      sum /= above, gap /= below;
    }
    AT(x, i, j) = over(sum, gap);
  }
}

// Undoes the balancing of `v`, and gives each column length 1 and a real largest element. For a
// real matrix, `out` is real and contiguous. A real eigenvalue then has a real column, and a
// conjugate pair's columns are the real and the imaginary part of the first one's vector.
ENTRY normalize_vectors(OUT(T, v_data), MatrixShape v_shape, IN(T, values), IN(real, factors),
                        IN(i64, order), OUT(real, out), int is_real, uint items) {
  uint item = get_global_id(0);
  if (item >= items) return;
  uint batch = item / v_shape.columns, column = item % v_shape.columns;
  Matrix v = matrix_of(v_data, v_shape, batch);
  long n = v.rows, parts = is_real ? 1 : 2;
  factors += batch * n, order += batch * n;
  out += (batch * n * n + column) * parts;
  real imaginary = values[get_global_id(0)].y, largest = 0, squares = 0;
  if (is_real && imaginary < 0) return;
  bool stays_real = is_real && imaginary == 0;
  int peak = 0;
  for (int i = 0; i < n; ++i) {
    real size = magnitude(AT(v, i, column) * factors[i]);
    if (size > largest) largest = size, peak = i;
  }
  scalar phase = conjugate(AT(v, peak, column) * factors[peak]) / largest;
  if (stays_real && phase.x < 0) phase = -phase;
  for (int i = 0; i < n; ++i) {
    scalar element = times(AT(v, i, column) * factors[i] / largest, phase);
    squares += stays_real ? element.x * element.x : squared_magnitude(element);
  }
  phase /= sqrt(squares);
  for (int i = 0; i < n; ++i) {
    scalar element = times(AT(v, i, column) * factors[i] / largest, phase);
    global real* place = out + order[i] * n * parts;
    place[0] = element.x;
    if (!stays_real) place[1] = i == peak ? 0 : element.y;
  }
}
