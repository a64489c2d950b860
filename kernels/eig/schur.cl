// Francis's QR iteration, which makes a Hessenberg matrix `h` triangular, but for blocks of 2 by 2
// if it is real. A sweep takes shifts from the end of the last block that is still coupled, and
// chases a bulge of ORDER rows down that block's diagonal with reflectors.
//
// In one turn, a work-group chases the bulge through a window of WINDOW rows in local memory, and
// logs the reflectors. They are then applied to the lines that cross the window: the columns to
// its right, the rows above it, and the rows of the Schur vectors `z`. Without `z`, the lines
// outside the block are left out.
//
// The host defines:
//   WINDOW        the side of that window
//   STATE_WORDS   the room for one matrix's state
#include "eig/roots.cl"

enum { ORDER = COMPLEX ? 2 : 3, MOST_STEPS = WINDOW - 4 };

// A matrix's state, which starts as zeros. The block is from LOW to n - 1 - FOUND. The last turn
// took COUNT steps from FIRST_STEP on, and the sweep goes on unless they reached the block's end.
enum { FOUND, LOW, FIRST_STEP, COUNT, SWEEPS, STALLED };

// x = P^H x, for three neighbours in a column. A row takes its conjugate through the same.
INLINE void reflect(scalar* x0, scalar* x1, scalar* x2, scalar tau, scalar v1, scalar v2) {
  scalar dot = *x0 + times(conjugate(v1), *x1);
  if (ORDER == 3) dot += times(conjugate(v2), *x2);
  dot = times(conjugate(tau), dot);
  *x0 -= dot, *x1 -= times(v1, dot);
  if (ORDER == 3) *x2 -= times(v2, dot);
}

// Lines are numbered from 0 to 2 n: an index of `h`, and then a row of `z`.
INLINE void replay(Matrix h, Matrix z, global const scalar* log, int low, int high, int first,
                   int count, int line) {
  int n = h.rows, top = max(first - 1, low), bottom = min(first + count + 2, high);
  bool in_z = line >= n, is_row = in_z || line < top;
  if (count == 0 || (line >= top && line <= bottom) || (!z.data && (line < low || line > high)))
    return;
  global scalar* p = in_z     ? &AT(z, line - n, first)
                     : is_row ? &AT(h, line, first)
                              : &AT(h, first, line);
  long stride = in_z ? z.column : is_row ? h.column : h.row;
  int length = min(count + ORDER - 1, high + 1 - first);
  scalar x[MOST_STEPS + 2];
#if CPU_SCHEDULE
  for (int i = 0; i < count + 2; ++i) x[i] = p[min(i, length - 1) * stride];
#else
  EACH(i, MOST_STEPS + 2) x[i] = p[min(i, length - 1) * stride];
#endif
  UP_TO(i, 0, count, MOST_STEPS) {
    scalar tau = log[3 * i], v1 = log[3 * i + 1];
    reflect(&x[i], &x[i + 1], &x[i + 2], is_row ? conjugate(tau) : tau, is_row ? conjugate(v1) : v1,
            log[3 * i + 2]);
  }
  UP_TO(i, 0, length, MOST_STEPS + 2) p[i * stride] = x[i];
}

// A work-item takes one line through the last turn's reflectors.
ENTRY replay_lines(OUT(T, h_data), MatrixShape h_shape, OUT(T, z_data), MatrixShape z_shape,
                   OUT(T, log), OUT(i32, state), uint lines, uint items) {
  uint item = get_global_id(0);
  if (item >= items) return;
  long batch = item / lines;
  Matrix h = matrix_of(h_data, h_shape, batch);
  Matrix z = matrix_of(z_data, z_shape, z_data ? batch : 0);
  log += batch * 3 * WINDOW, state += batch * STATE_WORDS;
  replay(h, z, log, state[LOW], h.rows - 1 - state[FOUND], state[FIRST_STEP], state[COUNT],
         item % lines);
}

INLINE real size_at(Matrix h, int i, int j) { return pivot_size(AT(h, i, j)); }

// Whether the element to the left of diagonal element k counts as zero. The test of Ahues and
// Tisseur keeps the digits of a graded matrix's small eigenvalues. Where that stalls, any element
// will do that is negligible beside its neighbours.
INLINE bool decouples(Matrix h, int k, bool has_stalled) {
  real below = size_at(h, k, k - 1), above = size_at(h, k - 1, k),
       beside = size_at(h, k - 1, k - 1) + size_at(h, k, k);
  real tiny = SMALLEST_NORMAL / EPSILON;
  if (below <= tiny) return true;
  if (beside == 0 || has_stalled) {
    beside += (k > 1 ? size_at(h, k - 1, k - 2) : 0) + (k + 1 < h.rows ? size_at(h, k + 1, k) : 0);
  }
  if (has_stalled) return below <= EPSILON * (beside + above);
  real gap = pivot_size(AT(h, k - 1, k - 1) - AT(h, k, k)), last = size_at(h, k, k);
  real total = fmax(below, above) + fmax(gap, last);
  return below <= EPSILON * beside &&
         fmin(below, above) * (fmax(below, above) / total) <=
             fmax(tiny, EPSILON * fmin(gap, last) * (fmax(gap, last) / total));
}

// The first column of the product of h minus each shift, up to a factor.
INLINE void start_bulge(Matrix h, int low, int high, int stalled, scalar* x0, scalar* x1,
                        scalar* x2) {
  scalar shift = AT(h, high, high), far, near;
  real imaginary;
  find_roots(AT(h, high - 1, high - 1), AT(h, high - 1, high), AT(h, high, high - 1), shift, &far,
             &near, &imaginary);
  shift += near;
  if (stalled % 10 == 0) {
    // Those shifts can go round in a circle, as for a permutation. One from either end breaks it.
    int corner = stalled % 20 ? low : high, k = stalled % 20 ? low + 1 : high + 2 - ORDER;
    real size = size_at(h, k, k - 1) + (ORDER == 3 ? size_at(h, k + 1, k) : 0);
    shift = AT(h, corner, corner) + from_real(K(0.75) * size);
    imaginary = ORDER == 3 ? K(0.66) * size : 0;
  }
  scalar top = AT(h, low, low) - shift, below = AT(h, low + 1, low);
#if COMPLEX
  *x0 = top, *x1 = below, *x2 = 0;
#else
  real size = fabs(top) + imaginary + fabs(below);
  below /= size;
  *x0 = below * AT(h, low, low + 1) + top * (top / size) + imaginary * (imaginary / size);
  *x1 = below * (top + (AT(h, low + 1, low + 1) - shift));
  *x2 = below * AT(h, low + 2, low + 1);
#endif
}

// A work-group takes one matrix through up to `turns` turns. If it `replays`, it does the lines
// too. `left` becomes the number of eigenvalues still to find, and negative if `most_sweeps` were
// too few. Every turn passes every barrier, whatever it has to do.
ENTRY chase(OUT(T, h_data), MatrixShape h_shape, OUT(T, z_data), MatrixShape z_shape, OUT(T, log),
            OUT(i32, state), OUT(i32, left), int turns, int replays, int most_sweeps) {
  local scalar window[WINDOW][WINDOW + 1];
  local int lowest;
  long batch = GROUP_ID;
  Matrix h = matrix_of(h_data, h_shape, batch);
  Matrix z = matrix_of(z_data, z_shape, z_data ? batch : 0);
  log += batch * 3 * WINDOW, state += batch * STATE_WORDS;
  int n = h.rows, high = n - 1 - state[FOUND], low = state[LOW], first = state[FIRST_STEP];
  int count = state[COUNT], sweeps = state[SWEEPS], stalled = state[STALLED];
  do {
    bool goes_on = count > 0 && first + count < high;
    first += count;
    if (MEMBER == 0) lowest = 0;
    MEET();
    int own = 0;
    for (int k = high - MEMBER; !goes_on && !own && k > 0; k -= GROUP) {
      if (decouples(h, k, stalled >= 30)) own = k;
    }
    if (own) atomic_max(&lowest, own);
    MEET();
    scalar x0 = 0, x1 = 0, x2 = 0;
    bool sweeping = goes_on;
    if (!goes_on && high >= 0) {
      first = low = lowest;
      if (low > 0 && MEMBER == 0) AT(h, low, low - 1) = 0;
      if (high - low < ORDER - 1) {
        high = low - 1, stalled = 0;
      } else if ((sweeping = ++sweeps <= most_sweeps)) {
        start_bulge(h, low, high, ++stalled, &x0, &x1, &x2);
      }
    }
    count = sweeping ? min(MOST_STEPS, high - first) : 0;
    int top = max(first - 1, low), size = sweeping ? min(first + count + 2, high) + 1 - top : 0;
    SHARE(i, 0, size * WINDOW) {
      int row = i / WINDOW, column = i % WINDOW;
      if (column < size) window[row][column] = AT(h, top + row, top + column);
    }
    MEET();

    int step = 0;
    do {
      // The third row is the second again at the block's end, and then counts for nothing.
      int k = first + step - top, third = min(k + 2, size - 1), reach = count ? size : 0;
      bool has_third = ORDER == 3 && k + 2 < size;
      if (count && k > 0) {
        x0 = window[k][k - 1], x1 = window[k + 1][k - 1];
        x2 = has_third ? window[third][k - 1] : from_real(0);
      }
      real unit = unit_near(pivot_size(x0) + pivot_size(x1) + pivot_size(x2));
      scalar tau, shrink, v1 = x1 / unit, v2 = x2 / unit;
      real squares = squared_magnitude(v1) + squared_magnitude(v2);
      // Even a rest whose square is lost may change the elements that have not yet converged.
      if (!is_zero(v1) || !is_zero(v2)) squares = fmax(squares, SMALLEST_NORMAL);
      scalar image = reflector_for(x0 / unit, squares, &tau, &shrink) * unit;
      v1 = times(v1, shrink), v2 = times(v2, shrink);
      SHARE(j, k, reach) {
        scalar a = window[k][j], b = window[k + 1][j], c = window[third][j];
        reflect(&a, &b, &c, tau, v1, v2);
        window[third][j] = c, window[k + 1][j] = b, window[k][j] = a;
      }
      MEET();
      SHARE(i, 0, min(k + ORDER + 1, reach)) {
        scalar a = window[i][k], b = window[i][k + 1], c = window[i][third];
        reflect(&a, &b, &c, conjugate(tau), conjugate(v1), v2);
        window[i][third] = c, window[i][k + 1] = b, window[i][k] = a;
      }
      if (count && MEMBER == 0) {
        log[3 * step] = tau, log[3 * step + 1] = v1, log[3 * step + 2] = v2;
        if (k > 0) window[third][k - 1] = window[k + 1][k - 1] = 0, window[k][k - 1] = image;
      }
      MEET();
    } while (++step < count);

    SHARE(i, 0, size * WINDOW) {
      int row = i / WINDOW, column = i % WINDOW;
      if (column < size) AT(h, top + row, top + column) = window[row][column];
    }
    SHARE(line, 0, !replays ? 0 : z.data ? 2 * n : n) {
      replay(h, z, log, low, high, first, count, line);
    }
    MEET();
  } while (high >= 0 && sweeps <= most_sweeps && --turns);
  if (MEMBER == 0) {
    state[FOUND] = n - 1 - high, state[LOW] = low, state[FIRST_STEP] = first, state[COUNT] = count;
    state[SWEEPS] = sweeps, state[STALLED] = stalled;
    left[GROUP_ID] = sweeps > most_sweeps ? -1 - high : 1 + high;
  }
}
