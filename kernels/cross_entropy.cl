// A team serves one row of scores. `terms` is [4, rows]: the weighted loss, its weight, the largest
// score, and the sum of the exponentials relative to that.
#include "common/faults.cl"
#include "common/math.cl"
#include "common/team.cl"

#define PARAMETERS                                                                        \
  IN(T, scores), IN(i64, targets), IN(T, weights), long rows, long classes, long ignored, \
      int members, OUT(MATH, terms)

// Declares `length`, which is 0 for a team with no row, and `target`.
#define START_ROW                                                      \
  JOIN_TEAM(members);                                                  \
  long length = team.row < rows ? classes : 0;                         \
  long target = length ? targets[targets_offset + team.row] : ignored; \
  scores += scores_offset + team.row * classes;                        \
  terms += terms_offset + team.row

#define SCORES(i) READ(T, scores + (i), 1, length - (i))

#ifdef KERNEL_cross_entropy
ENTRY cross_entropy(PARAMETERS, OUT(i64, fault)) {
  START_ROW;
  vec high = LOWEST, sum = 0;
  EACH_VECTOR(i, length) high = larger(high, SCORES(i));
  scalar top = team_max(team, high);
  EACH_VECTOR(i, length) sum += only_first(length - i, exp_of_negative(SCORES(i) - top));
  scalar total = team_sum(team, sum);
  if (team.member > 0 || !length) return;
  bool counts = target != ignored && in_range(target, classes, target, fault);
  scalar weight = !counts ? 0 : weights ? GET(T, weights + weights_offset + target) : 1;
  terms[0] = counts ? weight * (log(total) - (GET(T, scores + target) - top)) : 0;
  terms[rows] = weight;
  terms[2 * rows] = top;
  terms[3 * rows] = total;
}
#endif

#ifdef KERNEL_cross_entropy_backward
// Only a mean has a total weight.
ENTRY cross_entropy_backward(PARAMETERS, IN(MATH, total_weight), IN(T, grad), long grad_stride,
                             OUT(T, out)) {
  START_ROW;
  if (!length) return;
  out += out_offset + team.row * classes;
  scalar slope = GET(T, grad + grad_offset + team.row * grad_stride) * terms[rows];
  if (total_weight) slope /= total_weight[total_weight_offset];
  if (target == ignored) slope = 0;
  scalar top = terms[2 * rows], share = 1 / terms[3 * rows];
  EACH_VECTOR(i, length) {
    vec chosen = truth(TO_MASK(IOTA == (int)clamp(target - i, -1L, (long)LANES)));
    WRITE(T, out + i, 1, length - i, slope * (exp_of_negative(SCORES(i) - top) * share - chosen));
  }
}
#endif
