// Attention for one or a few queries, as in decoding, which is bound by reading the keys and
// values. To fill the device the keys are cut into parts, and merge.cl joins their results. A
// work-item serves one query and one part.
//
// The host defines:
//   KEYS   the keys of a part
#include "attention/problem.cl"
#include "common/team.cl"

ENTRY attend_to_part(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias),
                     OUT(T, out), OUT(MATH, logsumexp), scalar scale, Extent rows, Extent parts,
                     OUT(MATH, results)) {
  local scalar weights[KEYS];
  local vec sums[VALUE_VECTORS];
  // Queries that share keys are neighbours, so that they find them in the cache.
  uint rest = GROUP_ID, row = peel(&rest, rows), part = peel(&rest, parts);
  uint query = row % problem.queries, pair = rest * problem.group.size + row / problem.queries;
  q += start_of(&problem, problem.q, pair, false);
  k += start_of(&problem, problem.k, pair, true);
  v += start_of(&problem, problem.v, pair, true);
  if (bias) bias += start_of(&problem, problem.bias, pair, false);
  q += query * problem.q.token;
  k += part * KEYS * problem.k.token;
  v += part * KEYS * problem.v.token;
  results += (((long)pair * problem.queries + query) * parts.size + part) * RESULT_SIZE;
  int count = min(
      KEYS, (problem.causal ? min(problem.keys, (int)query + 1) : problem.keys) - (int)part * KEYS);

  scalar top = LOWEST, total = 0;
  for (int key = 0; key < count; ++key) {
    vec sum = 0;
    for (int d = 0; d < WIDTH; d += LANES) {
      sum += only_first(WIDTH - d, READ(T, q + d, 1, WIDTH - d) *
                                       READ(T, k + key * problem.k.token + d, 1, WIDTH - d));
    }
    scalar score = scale * lane_sum(sum);
    if (bias)
      score +=
          GET(BIAS, bias + query * problem.bias.token + (part * KEYS + key) * problem.bias_key);
    weights[key] = score;
    top = larger(top, score);
  }
  for (int key = 0; key < count; ++key) {
    total += weights[key] = FIRST(exp_of_negative(weights[key] - offset_for(top)));
  }

  for (int i = 0; i < VALUE_VECTORS; ++i) sums[i] = 0;
  for (int key = 0; key < count; ++key) {
    for (int i = 0; i < VALUE_VECTORS; ++i) {
      sums[i] +=
          weights[key] * READ(T, v + key * problem.v.token + i * LANES, 1, VALUE_WIDTH - i * LANES);
    }
  }
  for (int i = 0; i < VALUE_VECTORS; ++i) STORE(MATH, results + i * LANES, sums[i]);
  results[VALUE_VECTORS * LANES] = top, results[VALUE_VECTORS * LANES + 1] = total;
}
