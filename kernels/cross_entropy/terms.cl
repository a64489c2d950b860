// What both schedules keep of a row of scores. `terms` is [4, rows]: the weighted loss, its weight,
// the largest score, and the sum of the exponentials relative to that.
//
// The host defines:
//   RESULT   the dtype of the loss and of the weights, which under autocast is not T
#include "common/faults.cl"
#include "common/math.cl"

// `scores`, `terms` and `grad` point at the row's own, here and below.
INLINE void keep_terms(global scalar* terms, long rows, global const BITS(T) * scores, long classes,
                       global const BITS(RESULT) * weights, long target, long ignored, scalar top,
                       scalar total, global long* fault) {
  bool counts = target != ignored && in_range(target, classes, target, fault);
  scalar weight = !counts ? 0 : weights ? GET(RESULT, weights + target) : 1;
  terms[0] = counts ? weight * (log(total) - (GET(T, scores + target) - top)) : 0;
  terms[rows] = weight;
  terms[2 * rows] = top;
  terms[3 * rows] = total;
}

// The gradient of a row's unweighted loss. Only a mean has a total weight.
INLINE scalar slope_of(global const scalar* terms, long rows, global const BITS(RESULT) * grad,
                       global const scalar* total_weight, bool is_ignored) {
  scalar slope = GET(RESULT, grad) * terms[rows];
  if (total_weight) slope /= *total_weight;
  return is_ignored ? 0 : slope;
}
