// A team serves one row of scores, which it reads once each way.
#include "cross_entropy/terms.cl"
#include "softmax/terms.cl"

// Declares `index` and `target`.
#define START_ROW                                \
  JOIN_ROW(rows);                                \
  OPEN(scores);                                  \
  long index = min(team.row, rows.count - 1);    \
  long target = targets[targets_offset + index]; \
  terms += terms_offset + index

#ifdef KERNEL_cross_entropy
ENTRY cross_entropy(TeamRows rows, INPUTS, OUT(i64, fault)) {
  START_ROW;
  OPEN(weights);
  Terms t = terms_of(row, scores);
  if (team.member == 0 && row.busy) {
    keep_terms(terms, rows.count, scores + index * rows.length, rows.length, weights, target,
               ignored, t.top, t.total, fault);
  }
}
#endif

#ifdef KERNEL_cross_entropy_backward
#define CHOSEN(first) truth(TO_MASK(row.own == (int)clamp(target - first, -1L, (long)INT_MAX)))
#define GIVE_SLOPES(first) \
  GIVE(T, out, first, slope*(exp(TAKE(T, scores, first) - top) * share - CHOSEN(first)))

ENTRY cross_entropy_backward(TeamRows rows, INPUTS, GRADIENTS) {
  START_ROW;
  OPEN(total_weight), OPEN(grad), OPEN(out);
  scalar slope =
      slope_of(terms, rows.count, grad + index * grad_stride, total_weight, target == ignored);
  scalar top = terms[2 * rows.count], share = 1 / terms[3 * rows.count];
  GIVE_SLOPES(0);
  EACH_LATER_CHUNK(first) GIVE_SLOPES(first);
}
#endif
