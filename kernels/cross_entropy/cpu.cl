// Cross-entropy with class indices as targets. A work-item serves one row of scores.
#include "common/long_sum.cl"
#include "common/team.cl"
#include "cross_entropy/terms.cl"

ENTRY cross_entropy(long rows, long classes, IN(T, scores), IN(i64, targets), IN(RESULT, weights),
                    long ignored, OUT(MATH, terms), OUT(T, copy), OUT(i64, fault)) {
  long row = get_global_id(0), target = targets[row];
  scores += row * classes, terms += row;
  vec high = LOWEST;
  LongSum sum = empty_sum();
  for (long i = 0; i < classes; i += LANES) {
    vec x = READ(T, scores + i, 1, classes - i);
    if (copy) WRITE(T, copy + row * classes + i, 1, classes - i, x);
    high = larger(high, x);
  }
  scalar top = lane_max(high);
  for (long i = 0; i < classes; i += LANES) {
    vec term = exp_of_negative(READ(T, scores + i, 1, classes - i) - top);
    add_to(&sum, only_first(classes - i, term));
  }
  keep_terms(terms, rows, scores, classes, weights, target, ignored, top, lane_sum(total_of(sum)),
             fault);
}

ENTRY cross_entropy_backward(long rows, long classes, IN(T, scores), IN(i64, targets),
                             IN(RESULT, weights), long ignored, IN(MATH, terms),
                             IN(MATH, total_weight), IN(RESULT, grad), long grad_stride,
                             OUT(T, out)) {
  long row = get_global_id(0), target = targets[row];
  scores += row * classes, out += row * classes;
  terms += row, grad += row * grad_stride;
  scalar slope = slope_of(terms, rows, grad, total_weight, target == ignored);
  scalar top = terms[2 * rows], share = 1 / terms[3 * rows];
  for (long i = 0; i < classes; i += LANES) {
    vec chosen = truth(TO_MASK(IOTA == (int)clamp(target - i, -1L, (long)LANES)));
    vec term = exp_of_negative(READ(T, scores + i, 1, classes - i) - top);
    WRITE(T, out + i, 1, classes - i, slope * (term * share - chosen));
  }
}
