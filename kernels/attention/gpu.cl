// FlashAttention's forward pass. A work-group's own tokens are queries. It streams the keys, or one
// split of them, and rescales its sums whenever a query's largest score grows. A work-item keeps
// the scores, the sums and the running softmax of a few queries, its columns; see stream.cl.
//
// The host defines:
//   SCALES_FIRST   whether the scores are scaled before the softmax, and not in its exponent
#include "attention/scores.cl"

// With several splits, the results go to `unfinished`, for merge.cl.
MATRIX_ENTRY attention(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias),
                       OUT(T, out), OUT(MATH, logsumexp), scalar scale, Extent blocks,
                       Extent splits, int split_keys, OUT(MATH, unfinished), scalar keep,
                       Philox state, OUT(i64, saved)) {
  local Line buffers[BUFFER_LINES], weight_lines[WEIGHT_LINES];
  local scalar shares[SHARES_SIZE];
  local float16 emulation[EMULATION_SIZE];
  const Wave wave = wave_of(emulation);
  const Shared shared = {(local staged*)buffers, (local staged*)weight_lines, shares};
  Held held[MOST_LOADS];
  uint current = 0;

  uint pair = GROUP_ID / PARTS, part = GROUP_ID % PARTS, split = peel(&pair, splits);
  // The last queries first, as under a causal mask they take longest.
  int first = (blocks.size - 1 - peel(&pair, blocks)) * OWN, key = split * split_keys;
  int end = min(problem.keys, problem.causal ? first + OWN : key + split_keys);
  q += start_of(&problem, problem.q, pair, false);
  k += start_of(&problem, problem.k, pair, true);
  v += start_of(&problem, problem.v, pair, true);
  out += start_of(&problem, problem.out, pair, false);
  logsumexp += (long)pair * problem.queries;
  if (bias) bias += start_of(&problem, problem.bias, pair, false);
  if (DROPOUT) remember(state, saved);
  const Rows keys = rows_of(k, problem.k, 0, problem.keys, WIDTH);
  const Rows queries = rows_of(q, problem.q, first, problem.queries, WIDTH);
  fetch(held, scoring(starting_at(keys, key), queries), 0);
  KEPT kept_queries[KEPT_SIZE(WIDTH)];
  keep_own(wave, kept_queries, queries);

  // Unless the scores are scaled first, the scale is positive and goes into the exponent.
  const scalar factor = SCALES_FIRST ? 1 : scale;
  scalar tops[OWN_COLUMNS], totals[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) tops[i] = LOWEST, totals[i] = 0;
  Sums sums[SUMS(PART_UNITS(VALUE_WIDTH))];
  clear(sums, PART_UNITS(VALUE_WIDTH));
  do {
    // The scores of one block of keys.
    const Corner corner = {first, key, false, pair};
    const Task values = gathering(rows_of(v, problem.v, key, problem.keys, VALUE_WIDTH), part);
    Sums scores[SUMS(SCORE_UNITS)];
    clear(scores, SCORE_UNITS);
    score(wave, shared, held, &current, scores, kept_queries,
          scoring(starting_at(keys, key), queries), values);
    if (SCALES_FIRST) scale_and_bias(wave, scores, &problem, corner, scale, bias);
    hide(wave, scores, &problem, corner);

    // The online softmax, which turns them into weights.
    scalar before[OWN_COLUMNS];
    EACH_OWN_COLUMN(i) before[i] = tops[i];
    EACH_SCORE(run, i) {
      vec x = get_run(scores, run, i);
      tops[i] = fmax(fmax(fmax(fmax(tops[i], x.x), x.y), x.z), x.w);
    }
    combine_columns(wave, shared, tops, true);
    EACH_OWN_COLUMN(i) {
      vec offset = offset_for((vec)tops[i]);
      scalar shrink = weight_of(before[i] - offset, factor).x;
      vec total = (vec)(totals[i] * shrink, 0, 0, 0);
      EACH_RUN(run, SCORE_UNITS) {
        vec weights = weight_of(get_run(scores, run, i) - offset, factor);
        total = run ? total + weights : (vec)(total.x + weights.x, weights.yzw);
        if (DROPOUT)
          weights *= is_kept(wave, &problem, corner, state, keep, run, i) ? (vec)1 : (vec)0;
        set_run(scores, run, i, weights);
      }
      totals[i] = (total.x + total.y) + (total.z + total.w);
      scale_column(sums, PART_UNITS(VALUE_WIDTH), i, shrink);
    }

    // The weighted values are added, while the next block's keys are fetched.
    key += STREAM;
    gather(wave, shared, held, &current, sums, scores, values,
           scoring(starting_at(keys, key), queries));
  } while (key < end);

  combine_columns(wave, shared, totals, false);
  int count = problem.queries - first;
  bool leads = leads_column(wave) && part == 0;
  if (!DROPOUT && unfinished) {
    long step = splits.size * RESULT_SIZE;
    unfinished += ((long)pair * problem.queries + first) * step + split * RESULT_SIZE;
    store_unfinished(wave, sums, part, VALUE_WIDTH, unfinished, step, count);
    EACH_OWN_COLUMN(i) {
      global scalar* rest = unfinished + column_of(wave, i) * step + VALUE_VECTORS * LANES;
      if (leads && column_of(wave, i) < count) rest[0] = tops[i] * factor, rest[1] = totals[i];
    }
    return;
  }
  scalar factors[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) {
    factors[i] = totals[i] == 0 ? 0 : 1 / (totals[i] * keep);
    scalar top = tops[i] * factor;
    if (leads && column_of(wave, i) < count)
      logsumexp[first + column_of(wave, i)] = top + log(totals[i]);
  }
  store_part(wave, sums, factors, part, VALUE_WIDTH, out + first * problem.out.token,
             problem.out.token, count);
}
