// Negative log likelihood over contiguous [batch, classes, positions] scores. A work-item serves
// one target.
#include "common/faults.cl"

// The place of target i's score.
INLINE long place_of(long i, long target, long classes, long positions) {
  return (i / positions * classes + target) * positions + i % positions;
}

// `terms` is [2, count]: the weighted losses, and their weights.
ENTRY nll_loss(OUT(T, scores), IN(i64, targets), IN(T, weights), long count, long classes,
               long positions, long ignored, OUT(i64, fault), OUT(MATH, terms)) {
  long i = get_global_id(0);
  if (i >= count) return;
  long target = targets[i];
  bool counts = target != ignored && in_range(target, classes, target, fault);
  long at = place_of(i, target, classes, positions);
  scalar weight = !counts ? 0 : weights ? GET(T, weights + target) : 1;
  terms[i] = counts ? -weight * GET(T, scores + at) : 0;
  terms[count + i] = weight;
}

// `scores` is their gradient, already zero. Only a mean has a total weight.
ENTRY nll_loss_backward(OUT(T, scores), IN(i64, targets), IN(T, weights), long count, long classes,
                        long positions, long ignored, OUT(i64, fault), IN(T, grad), int each,
                        IN(T, total_weight)) {
  long i = get_global_id(0);
  if (i >= count) return;
  long target = targets[i];
  if (target == ignored || !in_range(target, classes, target, fault)) return;
  scalar weight = weights ? GET(T, weights + target) : 1;
  scalar slope = -GET(T, grad + (each ? i : 0));
  if (total_weight) slope /= GET(T, total_weight);
  PUT(T, scores + place_of(i, target, classes, positions), weight * slope);
}
