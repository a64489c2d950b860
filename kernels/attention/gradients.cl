// FlashAttention's backward pass; see stream.cl. Both kernels recompute the weights from each
// query's logsumexp. One work-group computes all of a token's gradient, so nothing needs atomics
// and results repeat.
//
// The first kernel leaves `statistics` for the second. Each head has two rows of whole vectors
// there: what to subtract from each query's scores, and to add to the gradients of its weights.
// With a bias or a score_mod, a third row has each query's excess.
//
// The host defines:
//   FOR_KEYS, FOR_VALUES   which gradients the second kernel gives. A wide head takes it once for
//   each
#include "attention/scores.cl"

#define HAS_EXCESS (BIASED || MODIFIES)
#define STATISTICS (2L + HAS_EXCESS)

// Under GENERAL a vector may start at any query.
INLINE int pitch_of(const AttentionLayout* problem) {
  return ROUND_UP(problem->queries + 3 * GENERAL, 4);
}

INLINE Philox saved_state(global const long* saved) {
  Philox state = {DROPOUT ? saved[0] : 0, DROPOUT ? saved[1] : 0};
  return state;
}

#if PARKS
// Frees the weights' registers while their slopes are scored, which lets a wide head have larger
// tiles. Each waits in local memory as two parts: rounded as a gather takes it, and the remainder.
INLINE void park(Wave wave, Shared shared, const Sums* weights) {
  EACH_SCORE(run, i) {
    vec x = get_run(weights, run, i), rest = x - DECODE(T, as_ushort4(pack(x)));
    stash_run(shared.weights, OWN, column_of(wave, i), row_of(wave, run), x);
    stash_run(shared.weights + WEIGHTS_SIZE, OWN, column_of(wave, i), row_of(wave, run), rest);
  }
}

INLINE vec parked(Wave wave, Shared shared, int run, int column) {
  local const staged* at =
      shared.weights + staged_at(OWN, column_of(wave, column), row_of(wave, run));
  return DECODE(T, as_ushort4(*(local const uint2*)at)) +
         DECODE(T, as_ushort4(*(local const uint2*)(at + WEIGHTS_SIZE)));
}
#endif

// A work-group's own tokens are queries, and it streams the keys.
MATRIX_ENTRY attention_query_gradient(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v),
                                      IN(BIAS, bias), OUT(T, out), OUT(MATH, logsumexp),
                                      scalar scale, GradientStrides strides, IN(T, grad),
                                      OUT(MATH, statistics), scalar keep, IN(i64, saved),
                                      Extent blocks, OUT(T, dq), GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local Line buffers[BUFFER_LINES], weight_lines[WEIGHT_LINES];
  local scalar shares[SHARES_SIZE];
  local float16 emulation[EMULATION_SIZE];
  const Wave wave = wave_of(emulation);
  const Shared shared = {(local staged*)buffers, (local staged*)weight_lines, shares};
  Held held[MOST_LOADS];
  uint current = 0;

  uint part = GROUP_ID % PARTS, number = 0;
  const Place place = place_of(&problem, &given, GROUP_ID / PARTS, blocks, OWN, 1, false);
  if (GENERAL && place.count < 1) return;
  int first = place.first_query + place.first, pitch = pitch_of(&problem);
  long row = (long)place.pair * problem.queries + first;
  q += start_of(&problem, problem.q, place.pair, false);
  k += start_of(&problem, problem.k, place.pair, true);
  v += start_of(&problem, problem.v, place.pair, true);
  out += start_of(&problem, problem.out, place.pair, false);
  if (bias) bias += start_of(&problem, problem.bias, place.pair, false);
  grad += start_of(&problem, strides.grad, place.pair, false);
  const Philox state = saved_state(saved);
  const Rows queries = own_rows(q, problem.q, place.first_query, &place, WIDTH);
  const Rows grads = own_rows(grad, strides.grad, place.first_query, &place, VALUE_WIDTH);
  const Rows outs = own_rows(out, problem.out, place.first_query, &place, VALUE_WIDTH);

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
  statistics += STATISTICS * place.pair * pitch + first;
  int noted = leads_column(wave) && part == 0 ? (GENERAL ? place.count : pitch - first) : 0;
  EACH_OWN_COLUMN(i) {
    int column = column_of(wave, i);
    long own = row + min(column, place.count - 1);
    means[i] -= extra_slope(&problem, &given, own);
    offsets[i] = MODIFIES ? LOWEST : offset_for((vec)logsumexp[own]).x;
    if (GENERAL) offsets[i] /= problem.unit;
    if (column < noted) statistics[column] = offsets[i], statistics[pitch + column] = -means[i];
  }

  const Walk walk = walk_of(&problem, &given, &place, 0, OWN, STREAM, false);
  Turn turn = turn_at(&given, &place, &walk, 0, STREAM, false);
  fetch(held, scoring(rows_in(k, problem.k, turn, WIDTH), queries), 0);
  KEPT kept_queries[KEPT_SIZE(WIDTH)], kept_grads[KEPT_SIZE(VALUE_WIDTH)];
  keep_own(wave, kept_queries, queries), keep_own(wave, kept_grads, grads);
  Sums sums[SUMS(PART_UNITS(WIDTH))];
  clear(sums, PART_UNITS(WIDTH));
  ints ignored = 0;
  do {
    const Turn next = turn_at(&given, &place, &walk, ++number, STREAM, false);
    const Corner corner = corner_of(&place, turn, 0, false);
    const Task values = scoring(rows_in(v, problem.v, turn, VALUE_WIDTH), grads);
    const Rows keys = rows_in(k, problem.k, turn, WIDTH);
    Sums scores[SUMS(SCORE_UNITS)], slopes[SUMS(SCORE_UNITS)];
    clear(scores, SCORE_UNITS), clear(slopes, SCORE_UNITS);
    score(wave, shared, held, &current, scores, kept_queries, scoring(keys, queries), values);
    scale_and_bias(wave, scores, &problem, corner, scale, bias);
    hide(wave, scores, &problem, &given, corner, &ignored);
#if PARKS
    EACH_SCORE(run, i) {
      vec weight = weight_of(get_run(scores, run, i) - offsets[i], 1);
      if (HAS_EXCESS) totals[i] += (weight.x + weight.y) + (weight.z + weight.w);
      set_run(scores, run, i, weight);
    }
    park(wave, shared, scores);
    score(wave, shared, held, &current, slopes, kept_grads, values, gathering(keys, part));
    EACH_SCORE(run, i)
      set_run(slopes, run, i, parked(wave, shared, run, i) * (get_run(slopes, run, i) - means[i]));
#else
    score(wave, shared, held, &current, slopes, kept_grads, values, gathering(keys, part));
    EACH_SCORE(run, i) {
      vec slope = get_run(slopes, run, i), x = get_run(scores, run, i);
      if (DROPOUT)
        slope *= is_kept(wave, &problem, corner, state, keep, run, i) ? (vec)(1 / keep) : (vec)0;
      const Spot at = spot_of(wave, corner, run, i);
      set_run(slopes, run, i, (slope - means[i]) * slope_of_score_mod(&given, x, at));
      set_run(scores, run, i, after_score_mod(&given, x, at, &ignored));
    }
#if MODIFIES
    scalar before[OWN_COLUMNS];
    raise_tops(wave, shared, scores, offsets, before);
    EACH_OWN_COLUMN(i) {
      scalar shrink = weight_of(before[i] - offset_for((vec)offsets[i]), 1).x;
      totals[i] *= shrink;
      scale_column(sums, PART_UNITS(WIDTH), i, shrink);
    }
#endif
    EACH_SCORE(run, i) {
      vec offset = MODIFIES ? offset_for((vec)offsets[i]) : (vec)offsets[i];
      vec weight = weight_of(get_run(scores, run, i) - offset, 1);
      if (HAS_EXCESS) totals[i] += (weight.x + weight.y) + (weight.z + weight.w);
      set_run(slopes, run, i, weight * get_run(slopes, run, i));
    }
#endif
    turn = next;
    gather(wave, shared, held, &current, sums, slopes, gathering(keys, part),
           scoring(rows_in(k, problem.k, turn, WIDTH), queries));
  } while (number < walk.turns);

  if (GENERAL && walk.turns == 0) clear(sums, PART_UNITS(WIDTH));
  scalar factors[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) factors[i] = scale;
#if HAS_EXCESS
  combine_columns(wave, shared, totals, false);
  EACH_OWN_COLUMN(i) {
    int column = column_of(wave, i);
    scalar rest = (MODIFIES || IS_COARSE(offsets[i])) && totals[i] > 0 ? totals[i] : 1;
    factors[i] /= rest;
    if (column < noted) statistics[2 * pitch + column] = log(rest);
    if (column < noted && MODIFIES) statistics[column] = offset_for((vec)offsets[i]).x;
  }
#endif
  dq += start_of(&problem, strides.dq, place.pair, false) + first * strides.dq.token;
  store_part(wave, sums, factors, part, WIDTH, dq, strides.dq.token, place.count);
}

// Those of other sequences are left out, as they may be NaN.
INLINE void read_statistics(Wave wave, vec* runs, global const scalar* row, Turn turn, int pitch) {
  EACH_RUN(run, SCORE_UNITS) {
    int query = turn.token + below_first(run) + (int)row_of(wave, 0);
#if GENERAL
    vec four = vload4(0, row + turn.moved + min(query, turn.end - 1));
    runs[run] = query + IOTA < turn.end ? four : (vec)0;
#else
    runs[run] = SOURCE(vec, row, min(query, pitch - 4));
#endif
  }
}

// The turns of all the heads that share a key head follow each other.
typedef struct {
  Walk walk;
  int head;
  uint number;  // within the head's walk
} Cursor;

// Goes on to the head that has the cursor's number. Only lists give the heads different walks.
INLINE void find_head(const AttentionLayout* problem, const Extras* given, const Place* place,
                      Cursor* cursor) {
  while (cursor->number >= cursor->walk.turns && cursor->head + 1 < problem->group.size) {
    cursor->number -= cursor->walk.turns, ++cursor->head;
    if (!LISTED) break;
    cursor->walk = walk_of(problem, given, place, cursor->head, OWN, STREAM, true);
  }
}

INLINE Rows queries_of(const AttentionLayout* problem, global const BITS(T) * q, int head,
                       Turn turn) {
  return rows_in(q + head * problem->q.head, problem->q, turn, WIDTH);
}

// A work-group's own tokens are keys. It streams the queries of each head that shares them, or one
// split of those. With several splits, each leaves a row in `unfinished` for each key: the key's
// gradient before scaling and then the value's, in whole vectors.
MATRIX_ENTRY attention_key_gradient(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v),
                                    IN(BIAS, bias), OUT(T, out), OUT(MATH, logsumexp), scalar scale,
                                    GradientStrides strides, IN(T, grad), OUT(MATH, statistics),
                                    scalar keep, IN(i64, saved), Extent blocks, Extent splits,
                                    OUT(T, dk), OUT(T, dv), OUT(MATH, unfinished),
                                    GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local Line buffers[BUFFER_LINES], weight_lines[WEIGHT_LINES];
  local scalar shares[SHARES_SIZE];
  local float16 emulation[EMULATION_SIZE];
  const Wave wave = wave_of(emulation);
  const Shared shared = {(local staged*)buffers, (local staged*)weight_lines, shares};
  Held held[MOST_LOADS];
  uint current = 0;

  uint index = GROUP_ID / PARTS, part = GROUP_ID % PARTS, split = peel(&index, splits);
  const Place place = place_of(&problem, &given, index, blocks, OWN, problem.group.size, true);
  if (GENERAL && place.count < 1) return;
  Cursor cursor = {walk_of(&problem, &given, &place, 0, OWN, STREAM, true), 0, 0};
  uint all = cursor.walk.turns * (LISTED ? 1 : problem.group.size);
  for (int head = 1; LISTED && head < problem.group.size; ++head)
    all += walk_of(&problem, &given, &place, head, OWN, STREAM, true).turns;
  // A split with no turn takes one, and discards it.
  uint each = turns_each(all, splits), done = min(split * each, max(all, 1u) - 1);
  uint end = min(done + each, all);
  cursor.head = LISTED ? 0 : done / max(cursor.walk.turns, 1u);
  cursor.number = done - cursor.head * cursor.walk.turns;
  if (LISTED) find_head(&problem, &given, &place, &cursor);
  Turn turn = turn_at(&given, &place, &cursor.walk, cursor.number, STREAM, true);

  int pitch = pitch_of(&problem);
  q += start_of(&problem, problem.q, place.pair, false);
  k += start_of(&problem, problem.k, place.pair, true);
  v += start_of(&problem, problem.v, place.pair, true);
  if (bias) bias += start_of(&problem, problem.bias, place.pair, false);
  grad += start_of(&problem, strides.grad, place.pair, false);
  statistics += STATISTICS * place.pair * pitch;
  const Philox state = saved_state(saved);
  const Rows keys = own_rows(k, problem.k, place.first_key, &place, WIDTH);
  const Rows values = own_rows(v, problem.v, place.first_key, &place, VALUE_WIDTH);

  fetch(held, scoring(queries_of(&problem, q, cursor.head, turn), keys), 0);
  KEPT kept_keys[KEPT_SIZE(WIDTH)], kept_values[KEPT_SIZE(VALUE_WIDTH)];
  keep_own(wave, kept_keys, keys);
  if (FOR_KEYS) keep_own(wave, kept_values, values);
  Sums key_sums[SUMS(PART_UNITS(WIDTH))], value_sums[SUMS(PART_UNITS(VALUE_WIDTH))];
  clear(key_sums, PART_UNITS(WIDTH)), clear(value_sums, PART_UNITS(VALUE_WIDTH));
  ints ignored = 0;
  do {
    const int head = cursor.head;
    const Corner corner = corner_of(&place, turn, head, true);
    const Rows queries = queries_of(&problem, q, head, turn);
    const Rows grads = rows_in(grad + head * strides.grad.head, strides.grad, turn, VALUE_WIDTH);
    global const scalar* own_statistics = statistics + STATISTICS * head * pitch;
    Sums weights[SUMS(SCORE_UNITS)], slopes[SUMS(SCORE_UNITS)];
    vec runs[SCORE_UNITS * LANE_RUNS];

    read_statistics(wave, runs, own_statistics, turn, pitch);
    clear(weights, SCORE_UNITS);
    score(wave, shared, held, &current, weights, kept_keys, scoring(queries, keys),
          FOR_VALUES ? gathering(grads, part) : scoring(grads, values));
    scale_and_bias(wave, weights, &problem, corner, scale, bias + head * problem.bias.head);
    hide(wave, weights, &problem, &given, corner, &ignored);
#if HAS_EXCESS
    EACH_SCORE(run, i) {
      vec x = get_run(weights, run, i);
      const Spot at = spot_of(wave, corner, run, i);
      set_run(weights, run, i, after_score_mod(&given, x, at, &ignored) - runs[run]);
      set_run(slopes, run, i, slope_of_score_mod(&given, x, at));
    }
    read_statistics(wave, runs, own_statistics + 2 * pitch, turn, pitch);
#endif
    // `weights` keeps each one times the score_mod's slope, and `slopes` lends them to the gather.
    // Dropped ones are remembered as negative. With dropout, no score_mod has a negative slope.
    EACH_SCORE(run, i) {
      vec weight = weight_of(get_run(weights, run, i) - runs[run], 1);
      vec sloped = MODIFIES ? weight * get_run(slopes, run, i) : weight;
      mask kept = DROPOUT ? is_kept(wave, &problem, corner, state, keep, run, i) : (mask)-1;
      set_run(weights, run, i, kept ? sloped : -sloped);
      set_run(slopes, run, i, weight * (kept ? (vec)1 : (vec)0));
    }
#if FOR_KEYS
#if PARKS
    park(wave, shared, weights);
#endif
    if (FOR_VALUES) {
      gather(wave, shared, held, &current, value_sums, PARKS ? 0 : slopes, gathering(grads, part),
             scoring(grads, values));
    }

    // Without dropout the sums start from the statistics, which then take no registers.
    read_statistics(wave, runs, own_statistics + pitch, turn, pitch);
    EACH_SCORE(run, i) set_run(slopes, run, i, DROPOUT ? (vec)0 : runs[run]);
    score(wave, shared, held, &current, slopes, kept_values, scoring(grads, values),
          gathering(queries, part));
    EACH_SCORE(run, i) {
      vec weight = get_run(weights, run, i), slope = get_run(slopes, run, i);
#if PARKS
      weight = parked(wave, shared, run, i);
#endif
      if (DROPOUT) {
        slope = slope * (weight > 0 ? (vec)(1 / keep) : (vec)0) + runs[run];
        weight = fabs(weight);
      }
      set_run(slopes, run, i, weight * slope);
    }
#endif
    ++done;
#if GENERAL
    ++cursor.number;
    find_head(&problem, &given, &place, &cursor);
    turn = turn_at(&given, &place, &cursor.walk, cursor.number, STREAM, true);
#else
    // The same in fewer registers.
    bool moves_on = turn.token + STREAM >= turn.end && done < end;
    cursor.head += moves_on, turn.token = moves_on ? cursor.walk.begin : turn.token + STREAM;
#endif
    gather(wave, shared, held, &current, FOR_KEYS ? key_sums : value_sums, slopes,
           gathering(FOR_KEYS ? queries : grads, part),
           scoring(queries_of(&problem, q, cursor.head, turn), keys));
  } while (done < end);

  int first = place.first_key + place.first, count = place.count;
  if (GENERAL && all == 0)
    clear(key_sums, PART_UNITS(WIDTH)), clear(value_sums, PART_UNITS(VALUE_WIDTH));
  if (unfinished) {
    bool is_idle = split * each >= all;
    uint key_pair = place.pair;
    peel(&key_pair, problem.group);
    long row = ROUND_UP(WIDTH, 4) + ROUND_UP(VALUE_WIDTH, 4), step = splits.size * row;
    unfinished += ((long)key_pair * problem.keys + first) * step + split * row;
    if (FOR_KEYS) store_unfinished(wave, key_sums, part, WIDTH, unfinished, step, count, is_idle);
    unfinished += ROUND_UP(WIDTH, 4);
    if (FOR_VALUES)
      store_unfinished(wave, value_sums, part, VALUE_WIDTH, unfinished, step, count, is_idle);
    return;
  }
  scalar key_factors[OWN_COLUMNS], value_factors[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) key_factors[i] = scale, value_factors[i] = 1 / keep;
  dk += start_of(&problem, strides.dk, place.pair, true) + first * strides.dk.token;
  dv += start_of(&problem, strides.dv, place.pair, true) + first * strides.dv.token;
  if (FOR_KEYS) store_part(wave, key_sums, key_factors, part, WIDTH, dk, strides.dk.token, count);
  if (FOR_VALUES)
    store_part(wave, value_sums, value_factors, part, VALUE_WIDTH, dv, strides.dv.token, count);
}
