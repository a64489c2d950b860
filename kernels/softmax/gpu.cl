// Softmax along the middle of a contiguous [outer, length, inner] tensor. A team computes one row.
#include "softmax/terms.cl"

#define PARAMETERS OUT(RESULT, out), IN(T, a), IN(T, b), TeamRows rows

#ifdef KERNEL_softmax
ENTRY softmax(PARAMETERS) {
  JOIN_ROW(rows);
  OPEN(out), OPEN(a);
  Terms t = terms_of(row, a);
  scalar factor = LOGARITHM ? log(t.total) : 1 / t.total;
  GIVE(RESULT, out, 0, LOGARITHM ? t.shifted - factor : t.terms * factor);
  EACH_LATER_CHUNK(first) {
    vec x = TAKE(T, a, first) - t.top;
    GIVE(RESULT, out, first, LOGARITHM ? x - factor : exp(x) * factor);
  }
}
#endif

#ifdef KERNEL_softmax_backward
INLINE vec term(vec dy, vec y) { return LOGARITHM ? dy : dy * y; }
INLINE vec slope(vec dy, vec y, scalar sum) {
  return LOGARITHM ? dy - exp(y) * sum : y * (dy - sum);
}

// `a` is the gradient, and `b` the forward pass's result.
ENTRY softmax_backward(PARAMETERS) {
  JOIN_ROW(rows);
  OPEN(out), OPEN(a), OPEN(b);
  vec dy = TAKE(T, a, 0), y = TAKE(T, b, 0);
  scalar sum = CHUNK_SUM(0, term(dy, y));
  EACH_LATER_CHUNK(first) sum += CHUNK_SUM(first, term(TAKE(T, a, first), TAKE(T, b, first)));
  sum = ROW_SUM(sum);
  GIVE(RESULT, out, 0, slope(dy, y, sum));
  EACH_LATER_CHUNK(first)
    GIVE(RESULT, out, first, slope(TAKE(T, a, first), TAKE(T, b, first), sum));
}
#endif
