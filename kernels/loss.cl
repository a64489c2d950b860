// Negative log likelihood over contiguous [batch, classes, positions] scores. A work-item serves
// one target.
#include "common/faults.cl"

#define PARAMETERS                                                                            \
  OUT(T, scores), IN(i64, targets), IN(T, weights), long count, long classes, long positions, \
      long ignored, OUT(i64, fault)

// Declares i, and for a target that counts, its `weight` and the place `at` of its score.
#define FIND_TARGET                                                                         \
  long i = get_global_id(0);                                                                \
  long target = targets[targets_offset + i];                                                \
  bool counts = target != ignored && in_range(target, classes, target, fault);              \
  long at = scores_offset + (i / positions * classes + target) * positions + i % positions; \
  scalar weight = !counts ? 0 : weights ? GET(T, weights + weights_offset + target) : 1

#ifdef KERNEL_nll_loss
// `terms` is [2, count]: the weighted losses, and their weights.
ENTRY nll_loss(PARAMETERS, OUT(MATH, terms)) {
  if (get_global_id(0) >= count) return;
  FIND_TARGET;
  OPEN(terms);
  terms[i] = counts ? -weight * GET(T, scores + at) : 0;
  terms[count + i] = weight;
}
#endif

#ifdef KERNEL_nll_loss_backward
// `scores` is their gradient, already zero. Only a mean has a total weight.
ENTRY nll_loss_backward(PARAMETERS, IN(T, grad), int each, IN(T, total_weight)) {
  if (get_global_id(0) >= count) return;
  FIND_TARGET;
  if (!counts) return;
  scalar slope = -GET(T, grad + grad_offset + (each ? i : 0));
  if (total_weight) slope /= GET(T, total_weight + total_weight_offset);
  PUT(T, scores + at, weight * slope);
}
#endif
