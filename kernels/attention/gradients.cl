// FlashAttention's backward pass; see stream.cl. Both kernels recompute the weights from each
// query's logsumexp. One work-group computes all of a token's gradient, so nothing needs atomics
// and results repeat.
//
// The first kernel leaves `statistics` for the second. Each head has two rows of whole vectors
// there: what to subtract from each query's scores, and to add to the gradients of its weights.
// With a bias, a third row has each query's excess.
#include "attention/scores.cl"

#define STATISTICS (2L + BIASED)

INLINE Philox saved_state(global const long* saved) {
  Philox state = {DROPOUT ? saved[0] : 0, DROPOUT ? saved[1] : 0};
  return state;
}

// A work-group's own tokens are queries, and it streams the keys.
MATRIX_ENTRY attention_query_gradient(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v),
                                      IN(BIAS, bias), OUT(T, out), OUT(MATH, logsumexp),
                                      scalar scale, GradientStrides strides, IN(T, grad),
                                      OUT(MATH, statistics), scalar keep, IN(i64, saved),
                                      Extent blocks, OUT(T, dq)) {
  local Line buffers[BUFFER_LINES], weight_lines[WEIGHT_LINES];
  local scalar shares[SHARES_SIZE];
  local float16 emulation[EMULATION_SIZE];
  const Wave wave = wave_of(emulation);
  const Shared shared = {(local staged*)buffers, (local staged*)weight_lines, shares};
  Held held[MOST_LOADS];
  uint current = 0;

  uint pair = GROUP_ID / PARTS, part = GROUP_ID % PARTS;
  int first = (blocks.size - 1 - peel(&pair, blocks)) * OWN, key = 0;
  int end = problem.causal ? min(problem.keys, first + OWN) : problem.keys;
  q += start_of(&problem, problem.q, pair, false);
  k += start_of(&problem, problem.k, pair, true);
  v += start_of(&problem, problem.v, pair, true);
  out += start_of(&problem, problem.out, pair, false);
  logsumexp += (long)pair * problem.queries;
  if (bias) bias += start_of(&problem, problem.bias, pair, false);
  grad += start_of(&problem, strides.grad, pair, false);
  const Philox state = saved_state(saved);
  const Rows queries = rows_of(q, problem.q, first, problem.queries, WIDTH);
  const Rows grads = rows_of(grad, strides.grad, first, problem.queries, VALUE_WIDTH);
  const Rows outs = rows_of(out, problem.out, first, problem.queries, VALUE_WIDTH);

  scalar offsets[OWN_COLUMNS], means[OWN_COLUMNS], totals[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) means[i] = totals[i] = 0;
  _Pragma("unroll 2") for (int d = 0; d < VALUE_WIDTH; d += 16 * ROW_WAVES) {
    EACH_OWN_COLUMN(i)
      EACH_RUN(run, 1) {
        int at = d + row_of(wave, run);
        means[i] += dot(read_own(wave, outs, i, at), read_own(wave, grads, i, at));
      }
  }
  combine_columns(wave, shared, means, false);
  int pitch = ROUND_UP(problem.queries, 4);
  statistics += STATISTICS * pair * pitch;
  EACH_OWN_COLUMN(i) {
    int query = first + column_of(wave, i);
    offsets[i] = offset_for((vec)logsumexp[min(query, problem.queries - 1)]).x;
    if (leads_column(wave) && part == 0 && query < pitch)
      statistics[query] = offsets[i], statistics[pitch + query] = -means[i];
  }

  const Rows all_keys = rows_of(k, problem.k, 0, problem.keys, WIDTH);
  fetch(held, scoring(all_keys, queries), 0);
  KEPT kept_queries[KEPT_SIZE(WIDTH)], kept_grads[KEPT_SIZE(VALUE_WIDTH)];
  keep_own(wave, kept_queries, queries), keep_own(wave, kept_grads, grads);
  Sums sums[SUMS(PART_UNITS(WIDTH))];
  clear(sums, PART_UNITS(WIDTH));
  do {
    const Corner corner = {first, key, false, pair};
    const Task values = scoring(rows_of(v, problem.v, key, problem.keys, VALUE_WIDTH), grads);
    const Rows keys = starting_at(all_keys, key);
    Sums scores[SUMS(SCORE_UNITS)], slopes[SUMS(SCORE_UNITS)];
    clear(scores, SCORE_UNITS), clear(slopes, SCORE_UNITS);
    score(wave, shared, held, &current, scores, kept_queries, scoring(keys, queries), values);
    scale_and_bias(wave, scores, &problem, corner, scale, bias);
    hide(wave, scores, &problem, corner);
    score(wave, shared, held, &current, slopes, kept_grads, values, gathering(keys, part));
    EACH_SCORE(run, i) {
      vec slope = get_run(slopes, run, i);
      if (DROPOUT)
        slope *= is_kept(wave, &problem, corner, state, keep, run, i) ? (vec)(1 / keep) : (vec)0;
      vec weight = weight_of(get_run(scores, run, i) - offsets[i], 1);
      if (BIASED) totals[i] += (weight.x + weight.y) + (weight.z + weight.w);
      set_run(slopes, run, i, weight * (slope - means[i]));
    }
    key += STREAM;
    gather(wave, shared, held, &current, sums, slopes, gathering(keys, part),
           scoring(starting_at(all_keys, key), queries));
  } while (key < end);

  scalar factors[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) factors[i] = scale;
#if BIASED
  combine_columns(wave, shared, totals, false);
  EACH_OWN_COLUMN(i) {
    int query = first + column_of(wave, i);
    scalar excess = EXCESS(offsets[i], totals[i]);
    if (excess != 0) factors[i] /= totals[i];
    if (leads_column(wave) && part == 0 && query < pitch) statistics[2 * pitch + query] = excess;
  }
#endif
  dq += start_of(&problem, strides.dq, pair, false) + first * strides.dq.token;
  store_part(wave, sums, factors, part, WIDTH, dq, strides.dq.token, problem.queries - first);
}

INLINE void read_statistics(Wave wave, vec* runs, global const scalar* row, int query, int pitch) {
  EACH_RUN(run, SCORE_UNITS) {
    runs[run] = SOURCE(vec, row, min(query + below_first(run) + (int)row_of(wave, 0), pitch - 4));
  }
}

INLINE Rows queries_of(const AttentionLayout* problem, global const BITS(T) * q, int head,
                       int first) {
  return rows_of(q + head * problem->q.head, problem->q, first, problem->queries, WIDTH);
}

// A work-group's own tokens are keys. It streams the queries of each head that shares them, or one
// split of those. With several splits, each leaves a row in `unfinished` for each key: the key's
// gradient before scaling and then the value's, in whole vectors.
MATRIX_ENTRY attention_key_gradient(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v),
                                    IN(BIAS, bias), OUT(T, out), OUT(MATH, logsumexp), scalar scale,
                                    GradientStrides strides, IN(T, grad), OUT(MATH, statistics),
                                    scalar keep, IN(i64, saved), Extent blocks, Extent splits,
                                    OUT(T, dk), OUT(T, dv), OUT(MATH, unfinished)) {
  local Line buffers[BUFFER_LINES], weight_lines[WEIGHT_LINES];
  local scalar shares[SHARES_SIZE];
  local float16 emulation[EMULATION_SIZE];
  const Wave wave = wave_of(emulation);
  const Shared shared = {(local staged*)buffers, (local staged*)weight_lines, shares};
  Held held[MOST_LOADS];
  uint current = 0;

  uint key_pair = GROUP_ID / PARTS, part = GROUP_ID % PARTS, split = peel(&key_pair, splits);
  int first = peel(&key_pair, blocks) * OWN, pitch = ROUND_UP(problem.queries, 4);
  uint pair = key_pair * problem.group.size;
  // A turn meets STREAM queries of one head. A split with no turn takes one, and discards it.
  int begin = problem.causal ? min(first, problem.queries - 1) / STREAM * STREAM : 0;
  uint each = (problem.queries - begin + STREAM - 1) / STREAM, all = each * problem.group.size;
  uint share = (all + splits.size - 1) / splits.size, turn = min(split * share, all - 1);
  uint end = min(turn + share, all);
  int head = turn / each, query = begin + turn % each * STREAM;
  q += start_of(&problem, problem.q, pair, false);
  k += start_of(&problem, problem.k, pair, true);
  v += start_of(&problem, problem.v, pair, true);
  if (bias) bias += start_of(&problem, problem.bias, pair, false);
  grad += start_of(&problem, strides.grad, pair, false);
  statistics += STATISTICS * pair * pitch;
  const Philox state = saved_state(saved);
  const Rows keys = rows_of(k, problem.k, first, problem.keys, WIDTH);
  const Rows values = rows_of(v, problem.v, first, problem.keys, VALUE_WIDTH);

  fetch(held, scoring(queries_of(&problem, q, head, query), keys), 0);
  KEPT kept_keys[KEPT_SIZE(WIDTH)], kept_values[KEPT_SIZE(VALUE_WIDTH)];
  keep_own(wave, kept_keys, keys), keep_own(wave, kept_values, values);
  Sums key_sums[SUMS(PART_UNITS(WIDTH))], value_sums[SUMS(PART_UNITS(VALUE_WIDTH))];
  clear(key_sums, PART_UNITS(WIDTH)), clear(value_sums, PART_UNITS(VALUE_WIDTH));
  do {
    const Corner corner = {query, first, true, pair + head};
    const Rows queries = queries_of(&problem, q, head, query);
    const Rows grads =
        rows_of(grad + head * strides.grad.head, strides.grad, query, problem.queries, VALUE_WIDTH);
    global const scalar* own_statistics = statistics + STATISTICS * head * pitch;
    Sums weights[SUMS(SCORE_UNITS)], slopes[SUMS(SCORE_UNITS)];
    vec runs[SCORE_UNITS * LANE_RUNS];

    read_statistics(wave, runs, own_statistics, query, pitch);
    clear(weights, SCORE_UNITS);
    score(wave, shared, held, &current, weights, kept_keys, scoring(queries, keys),
          gathering(grads, part));
    scale_and_bias(wave, weights, &problem, corner, scale, bias + head * problem.bias.head);
    hide(wave, weights, &problem, corner);
#if BIASED
    EACH_SCORE(run, i) set_run(weights, run, i, get_run(weights, run, i) - runs[run]);
    read_statistics(wave, runs, own_statistics + 2 * pitch, query, pitch);
#endif
    // Dropped weights are remembered as negative ones.
    EACH_SCORE(run, i) {
      vec weight = weight_of(get_run(weights, run, i) - runs[run], 1);
      mask kept = DROPOUT ? is_kept(wave, &problem, corner, state, keep, run, i) : (mask)-1;
      set_run(weights, run, i, kept ? weight : -weight);
      set_run(slopes, run, i, weight * (kept ? (vec)1 : (vec)0));
    }
    gather(wave, shared, held, &current, value_sums, slopes, gathering(grads, part),
           scoring(grads, values));

    // Without dropout the sums start from the statistics, which then take no registers.
    read_statistics(wave, runs, own_statistics + pitch, query, pitch);
    EACH_SCORE(run, i) set_run(slopes, run, i, DROPOUT ? (vec)0 : runs[run]);
    score(wave, shared, held, &current, slopes, kept_values, scoring(grads, values),
          gathering(queries, part));
    EACH_SCORE(run, i) {
      vec weight = get_run(weights, run, i), slope = get_run(slopes, run, i);
      if (DROPOUT) {
        slope = slope * (weight > 0 ? (vec)(1 / keep) : (vec)0) + runs[run];
        weight = fabs(weight);
      }
      set_run(slopes, run, i, weight * slope);
    }
    bool moves_on = query + STREAM >= problem.queries && turn + 1 < end;
    head += moves_on, query = moves_on ? begin : query + STREAM;
    gather(wave, shared, held, &current, key_sums, slopes, gathering(queries, part),
           scoring(queries_of(&problem, q, head, query), keys));
  } while (++turn < end);

  int count = problem.keys - first;
  if (unfinished) {
    if (split * share >= all)
      clear(key_sums, PART_UNITS(WIDTH)), clear(value_sums, PART_UNITS(VALUE_WIDTH));
    long row = ROUND_UP(WIDTH, 4) + ROUND_UP(VALUE_WIDTH, 4), step = splits.size * row;
    unfinished += ((long)key_pair * problem.keys + first) * step + split * row;
    store_unfinished(wave, key_sums, part, WIDTH, unfinished, step, count);
    store_unfinished(wave, value_sums, part, VALUE_WIDTH, unfinished + ROUND_UP(WIDTH, 4), step,
                     count);
    return;
  }
  scalar key_factors[OWN_COLUMNS], value_factors[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) key_factors[i] = scale, value_factors[i] = 1 / keep;
  dk += start_of(&problem, strides.dk, pair, true) + first * strides.dk.token;
  dv += start_of(&problem, strides.dv, pair, true) + first * strides.dv.token;
  store_part(wave, key_sums, key_factors, part, WIDTH, dk, strides.dk.token, count);
  store_part(wave, value_sums, value_factors, part, VALUE_WIDTH, dv, strides.dv.token, count);
}
