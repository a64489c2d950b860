// Softmax along the middle of a contiguous [outer, length, inner] tensor. A work-group has one or
// more teams, and a team computes one row. Each of its work-items keeps a vector of the row's first
// chunk in registers, and reads any later chunks twice; see common/rows.cl.
//
// The host defines:
//   RESULT      the result's dtype
//   LOGARITHM   whether this is log_softmax
#include "softmax/terms.cl"

ENTRY softmax(OUT(RESULT, out), IN(T, in), IN(T, unused), TeamRows rows) {
  local scalar scratch[GROUP], stage[STAGE_SIZE];
  const Row row = row_of(rows, scratch, stage);
  Terms t = terms_of(row, in, 0);
  scalar factor = LOGARITHM ? log(t.total) : 1 / t.total;
  WRITE_CHUNK(RESULT, row, out, 0, LOGARITHM ? t.shifted - factor : t.terms * factor);
  EACH_LATER_CHUNK(first, row) {
    vec x = READ_CHUNK(T, row, in, first) - t.top;
    WRITE_CHUNK(RESULT, row, out, first, LOGARITHM ? x - factor : exp(x) * factor);
  }
}

INLINE vec term(vec dy, vec y) { return LOGARITHM ? dy : dy * y; }
INLINE vec slope(vec dy, vec y, scalar sum) {
  return LOGARITHM ? dy - exp(y) * sum : y * (dy - sum);
}

// `result` is the forward pass's, and `grad` its gradient.
ENTRY softmax_backward(OUT(RESULT, out), IN(T, grad), IN(T, result), TeamRows rows) {
  local scalar scratch[GROUP], stage[STAGE_SIZE];
  const Row row = row_of(rows, scratch, stage);
  vec dy = READ_CHUNK(T, row, grad, 0), y = READ_CHUNK(T, row, result, 0);
  scalar sum = chunk_sum(row, 0, term(dy, y));
  EACH_LATER_CHUNK(first, row) {
    vec later = term(READ_CHUNK(T, row, grad, first), READ_CHUNK(T, row, result, first));
    sum += chunk_sum(row, first, later);
  }
  sum = row_sum(row, sum);
  WRITE_CHUNK(RESULT, row, out, 0, slope(dy, y, sum));
  EACH_LATER_CHUNK(first, row) {
    dy = READ_CHUNK(T, row, grad, first), y = READ_CHUNK(T, row, result, first);
    WRITE_CHUNK(RESULT, row, out, first, slope(dy, y, sum));
  }
}
