// Two similarities that round nothing, and make a matrix's eigenvalues less sensitive to rounding.
// A work-group takes one matrix through at most `steps` steps. The next launch goes on from its
// `state`, which starts as zeros.
#include "linalg/matrix.cl"

// An index whose row is empty, off the diagonal, goes to the end of `order`, and one whose column
// is empty to the start. Its diagonal element is then an eigenvalue, and the others go on without
// it. `counts` has the number of other nonzero elements in each row, and then in each column.
ENTRY isolate(OUT(T, a_data), MatrixShape a_shape, OUT(i64, order), OUT(i64, counts),
              OUT(i32, state), int steps) {
  local real ranks[GROUP];
  local int places[GROUP];
  Matrix a = matrix_of(a_data, a_shape, GROUP_ID);
  int n = a.rows;
  order += GROUP_ID * n, counts += GROUP_ID * 2 * n;
  state += GROUP_ID * 2;
  int first = state[0], end = n - state[1];
  bool found;
  do {
    // The last empty row ranks highest, and below all such rows the first empty column.
    real rank = 0;
    int place = 0;
    SHARE(i, first, end) {
      int own = counts[order[i]] == 0 ? n + 1 + i : counts[n + order[i]] == 0 ? n - i : 0;
      if (own > rank) rank = own, place = i;
    }
    group_largest(&rank, &place, ranks, places);
    found = rank > 0;
    int target = !found ? place : rank > n ? --end : first++;
    long leaving = order[place], displaced = order[target];
    MEET();
    if (MEMBER == 0) order[place] = displaced, order[target] = leaving;
    SHARE(i, 0, found ? n : 0) {
      counts[i] -= !is_zero(AT(a, i, leaving));
      counts[n + i] -= !is_zero(AT(a, leaving, i));
    }
    MEET();
  } while (found && --steps);
  if (MEMBER == 0) state[0] = first, state[1] = n - end;
}

// Osborne's method, on the indices that isolate() left. Each in turn has its column multiplied and
// its row divided by the power of two that brings their lengths closest. `factors` starts as ones,
// and stays within `range` of that.
ENTRY balance(OUT(T, a_data), MatrixShape a_shape, OUT(real, factors), IN(i32, isolated),
              OUT(i32, state), int steps, scalar range) {
  local scalar shared[GROUP];
  Matrix a = matrix_of(a_data, a_shape, GROUP_ID);
  int n = a.rows;
  factors += GROUP_ID * n;
  isolated += GROUP_ID * 2, state += GROUP_ID * 2;
  int first = isolated[0], end = n - isolated[1], turn = state[0], unchanged = state[1];
  do {
    int i = min(first + turn, n - 1);
    real column = 0, row = 0, before = factors[i];
    SHARE(k, first, unchanged < end - first ? end : 0) {
      column += squared_magnitude(AT(a, k, i)), row += squared_magnitude(AT(a, i, k));
    }
    column = sqrt(real_part(group_sum(from_real(column), shared)));
    row = sqrt(real_part(group_sum(from_real(row), shared)));
    real factor = 1, sum = column + row, most = real_part(range);
    if (column > 0 && row > 0) {
      while (2 * column < row && before * factor < most) factor *= 2, column *= 2, row /= 2;
      while (column >= 2 * row && before * factor * most > 1) factor /= 2, column /= 2, row *= 2;
    }
    bool gains = column + row < K(0.95) * sum;
    SHARE(k, 0, gains ? n : 0) {
      if (k != i) AT(a, k, i) *= factor, AT(a, i, k) /= factor;
    }
    if (gains && MEMBER == 0) factors[i] = before * factor;
    unchanged = gains ? 0 : unchanged + 1;
    turn = turn + 1 < end - first ? turn + 1 : 0;
    MEET();
  } while (unchanged < end - first && --steps);
  if (MEMBER == 0) state[0] = turn, state[1] = unchanged;
}
