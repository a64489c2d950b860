// FlashAttention's forward pass. A work-group's own tokens are queries. It streams the keys, or one
// split of them, and rescales its sums whenever a query's largest score grows. A work-item keeps
// the scores, the sums and the running softmax of a few queries, its columns; see stream.cl.
//
// The host defines:
//   SCALES_FIRST   whether the scores are scaled before the softmax, and not in its exponent
#include "attention/scores.cl"

INLINE void clear_unseen(Sums* sums, int units, const scalar* totals) {
  EACH_OWN_COLUMN(i)
    EACH_RUN(run, units) set_run(sums, run, i, totals[i] == 0 ? (vec)0 : get_run(sums, run, i));
}

// With several splits, the results go to `unfinished`, for merge.cl.
MATRIX_ENTRY attention(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias),
                       OUT(T, out), OUT(MATH, logsumexp), scalar scale, Extent blocks,
                       Extent splits, OUT(MATH, unfinished), scalar keep, Philox state,
                       OUT(i64, saved), GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local Line buffers[BUFFER_LINES], weight_lines[WEIGHT_LINES];
  local scalar shares[SHARES_SIZE];
  local float16 emulation[EMULATION_SIZE];
  const Wave wave = wave_of(emulation);
  const Shared shared = {(local staged*)buffers, (local staged*)weight_lines, shares};
  Held held[MOST_LOADS];
  uint current = 0;

  if (DROPOUT) remember(state, saved);
  uint index = GROUP_ID / PARTS, part = GROUP_ID % PARTS, split = peel(&index, splits);
  const Place place = place_of(&problem, &given, index, blocks, OWN, 1, false);
  if (GENERAL && place.count < 1) return;
  q += start_of(&problem, problem.q, place.pair, false);
  k += start_of(&problem, problem.k, place.pair, true);
  v += start_of(&problem, problem.v, place.pair, true);
  out += start_of(&problem, problem.out, place.pair, false);
  if (bias) bias += start_of(&problem, problem.bias, place.pair, false);

  // A split with no turn takes one that has no keys, and discards it.
  const Walk walk = walk_of(&problem, &given, &place, 0, OWN, STREAM, false);
  uint each = turns_each(walk.turns, splits), number = split * each;
  uint end = min(number + each, walk.turns);
  Turn turn = turn_at(&given, &place, &walk, number, STREAM, false);
  const Rows queries = own_rows(q, problem.q, place.first_query, &place, WIDTH);
  fetch(held,
        scoring(rows_in(k + page_start(&given, turn, false), problem.k, turn, WIDTH), queries), 0);
  KEPT kept_queries[KEPT_SIZE(WIDTH)];
  keep_own(wave, kept_queries, queries);

  // Unless the scores are scaled first, the scale is positive and goes into the exponent.
  const scalar factor = SCALES_FIRST ? 1 : scale;
  scalar tops[OWN_COLUMNS], totals[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) tops[i] = LOWEST, totals[i] = 0;
  Sums sums[SUMS(PART_UNITS(VALUE_WIDTH))];
  clear(sums, PART_UNITS(VALUE_WIDTH));
  ints stray = 0;
  do {
    // The scores of one turn's keys.
    const Turn next = turn_at(&given, &place, &walk, ++number, STREAM, false);
    const Corner corner = corner_of(&place, turn, 0, false);
    const Rows keys = rows_in(k + page_start(&given, turn, false), problem.k, turn, WIDTH);
    const Task values =
        gathering(rows_in(v + page_start(&given, turn, true), problem.v, turn, VALUE_WIDTH), part);
    Sums scores[SUMS(SCORE_UNITS)];
    clear(scores, SCORE_UNITS);
    score(wave, shared, held, &current, scores, kept_queries, scoring(keys, queries), values);
    if (SCALES_FIRST) scale_and_bias(wave, scores, &problem, corner, scale, bias);
    hide(wave, scores, &problem, &given, corner, &stray);
#if MODIFIES
    EACH_SCORE(run, i) {
      const Spot at = spot_of(wave, corner, run, i);
      set_run(scores, run, i, after_score_mod(&given, get_run(scores, run, i), at, &stray));
    }
#endif

    // The online softmax, which turns them into weights.
    scalar before[OWN_COLUMNS];
    raise_tops(wave, shared, scores, tops, before);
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
      // With no branch, Intel's compiler would hold two copies of a narrow wave's sums.
      if (WAVE > 8 || shrink != 1) scale_column(sums, PART_UNITS(VALUE_WIDTH), i, shrink);
    }

    // The weighted values are added, while the next turn's keys are fetched.
    turn = next;
    gather(wave, shared, held, &current, sums, scores, values,
           scoring(rows_in(k + page_start(&given, turn, false), problem.k, turn, WIDTH), queries));
  } while (number < end);

  report_stray(&given, stray);
  combine_columns(wave, shared, totals, false);
  // What sees no key is zero, whatever the rows that stood in for keys held.
  if (GENERAL) clear_unseen(sums, PART_UNITS(VALUE_WIDTH), totals);
  int first = place.first_query + place.first, count = place.count;
  long row = (long)place.pair * problem.queries + first;
  bool leads = leads_column(wave) && part == 0;
  if (!DROPOUT && unfinished) {
    long step = splits.size * RESULT_SIZE;
    unfinished += row * step + split * RESULT_SIZE;
    store_unfinished(wave, sums, part, VALUE_WIDTH, unfinished, step, count, false);
    EACH_OWN_COLUMN(i) {
      global scalar* rest = unfinished + column_of(wave, i) * step + VALUE_VECTORS * LANES;
      if (leads && column_of(wave, i) < count) rest[0] = tops[i] * factor, rest[1] = totals[i];
    }
    return;
  }
  scalar factors[OWN_COLUMNS];
  EACH_OWN_COLUMN(i) {
    factors[i] = totals[i] == 0 ? 0 : 1 / (totals[i] * keep);
    if (leads && column_of(wave, i) < count)
      put_logsumexp(&problem, logsumexp + row + column_of(wave, i), tops[i] * factor, totals[i]);
  }
  store_part(wave, sums, factors, part, VALUE_WIDTH, out + first * problem.out.token,
             problem.out.token, count);
}
