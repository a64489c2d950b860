// Cross-entropy with class indices as targets. A team serves one row of scores, which it reads once
// each way, a vector to a work-item at a time; see common/rows.cl.
#include "cross_entropy/terms.cl"
#include "softmax/terms.cl"

ENTRY cross_entropy(TeamRows rows, IN(T, scores), IN(i64, targets), IN(RESULT, weights),
                    long ignored, OUT(MATH, terms), OUT(T, copy), OUT(i64, fault)) {
  local scalar scratch[GROUP], stage[STAGE_SIZE];
  const Row row = row_of(rows, scratch, stage);
  long target = targets[row.index];
  terms += row.index;
  Terms t = terms_of(row, scores, copy);
  if (row.team.member == 0 && row.busy) {
    keep_terms(terms, rows.count, scores + row.index * rows.length, rows.length, weights, target,
               ignored, t.top, t.total, fault);
  }
}

// The softmax of a chunk's scores, which come less the largest, less one at the target.
INLINE vec error_of(Row row, long first, vec shifted, scalar share, long target) {
  vec terms = exp(shifted);
  vec chosen = truth(TO_MASK(row.own == (int)clamp(target - first, -1L, (long)INT_MAX)));
  return terms * share - chosen;
}

ENTRY cross_entropy_backward(TeamRows rows, IN(T, scores), IN(i64, targets), IN(RESULT, weights),
                             long ignored, IN(MATH, terms), IN(MATH, total_weight),
                             IN(RESULT, grad), long grad_stride, OUT(T, out)) {
  local scalar scratch[GROUP], stage[STAGE_SIZE];
  const Row row = row_of(rows, scratch, stage);
  long target = targets[row.index];
  terms += row.index, grad += row.index * grad_stride;
  scalar slope = slope_of(terms, rows.count, grad, total_weight, target == ignored);
  scalar top = terms[2 * rows.count], share = 1 / terms[3 * rows.count];
  vec shifted = READ_CHUNK(T, row, scores, 0) - top;
  WRITE_CHUNK(T, row, out, 0, slope * error_of(row, 0, shifted, share, target));
  EACH_LATER_CHUNK(first, row) {
    shifted = READ_CHUNK(T, row, scores, first) - top;
    WRITE_CHUNK(T, row, out, first, slope * error_of(row, first, shifted, share, target));
  }
}
