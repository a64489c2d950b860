// The middle of the cpu schedule's backward pass, for one block of [pairs, keys, queries]. It
// recomputes the weights from the scores and each query's logsumexp, and turns the gradient of the
// weights into that of the scores. A work-item serves a vector of queries and `run` keys, a
// multiple of 4.
#include "attention/problem.cl"

// With a bias, this comes first. A work-item serves a vector of queries and all the keys.
ENTRY attention_excess(AttentionLayout problem, IN(MATH, scores), IN(BIAS, bias),
                       IN(MATH, logsumexp), OUT(MATH, excess), uint first_pair, int first_query,
                       int pitch, int keys, Extent vectors, uint items) {
  uint own = get_global_id(0);
  if (own >= items) return;
  int column = peel(&own, vectors) * LANES, query = first_query + column;
  uint pair = first_pair + own;
  scores += (long)own * keys * pitch + column;
  bias += start_of(&problem, problem.bias, pair, false);
  logsumexp += (long)pair * problem.queries + query;
  vec offset = offset_for(READ(MATH, logsumexp, 1, problem.queries - query)), total = 0;
  if (any_lane(IS_COARSE(offset))) {
    for (int key = 0; key < keys; ++key, scores += pitch)
      total += exp_of_negative(masked(&problem, bias, LOAD(MATH, scores), query, key) - offset);
  }
  STORE(MATH, excess + (long)own * pitch + column, EXCESS(offset, total));
}

// The results may overwrite `scores` and `grads`. `along` is each query's dot product of its
// output with that output's gradient.
ENTRY attention_backward(AttentionLayout problem, IN(MATH, scores), IN(MATH, grads),
                         OUT(T, weights), OUT(T, score_grads), IN(BIAS, bias), IN(MATH, logsumexp),
                         IN(MATH, excess), IN(MATH, along), IN(i64, saved), scalar keep,
                         uint first_pair, int first_query, int pitch, int keys, int run,
                         Extent vectors, Extent runs, uint items) {
  uint own = get_global_id(0);
  if (own >= items) return;
  int column = peel(&own, vectors) * LANES, begin = peel(&own, runs) * run;
  uint pair = first_pair + own;
  int query = first_query + column, count = problem.queries - query;
  long row = (long)pair * problem.queries + query, at = (long)own * keys * pitch + column;
  if (bias) bias += start_of(&problem, problem.bias, pair, false);
  vec offset = offset_for(READ(MATH, logsumexp + row, 1, count));
  vec rest = bias ? LOAD(MATH, excess + (long)own * pitch + column) : (vec)0;
  vec mean = READ(MATH, along + row, 1, count);

  for (int first = begin; first < min(begin + run, keys); first += 4) {
    vec kept[4] = {(vec)1, (vec)1, (vec)1, (vec)1};
    if (keep < 1) {
      Philox state = {saved[0], saved[1]};
      drop(kept, &problem, state, keep, pair, query, first);
    }
    UNROLL for (int i = 0; i < 4; ++i) {
      if (first + i >= keys) break;
      long here = at + (long)(first + i) * pitch;
      vec score = masked(&problem, bias, LOAD(MATH, scores + here), query, first + i);
      vec weight = exp_of_negative(score - offset - rest), grad = LOAD(MATH, grads + here);
      STORE(T, weights + here, weight * kept[i]);
      STORE(T, score_grads + here, weight * (grad * kept[i] - mean));
    }
  }
}
