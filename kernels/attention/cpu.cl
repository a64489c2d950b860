// FlashAttention's forward pass for CPUs; see panels.cl. A work-item's own tokens are queries. It
// rescales its sums whenever a query's largest score grows.
#include "attention/panels.cl"

ENTRY attention(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias), OUT(T, out),
                OUT(MATH, logsumexp), scalar scale, Extent blocks, scalar keep, Philox state,
                OUT(i64, saved), local vec* queries, GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local vec *sums = queries + PANELS * 2 * WIDTH, *scores = sums + PANELS * 2 * VALUE_WIDTH;
  local vec *keys = scores + 2 * STREAM, *values = keys + STREAM * PADDED(WIDTH) / 8;
  if (keep < 1) remember(state, saved);
  const Place place = place_of(&problem, &given, get_global_id(0), blocks, OWN, 1, false);
  if (place.count < 1) return;
  int count = min(place.count, (int)OWN), panels = (count + 15) / 16;
  long first = place.first_query + place.first;
  q += start_of(&problem, problem.q, place.pair, false) + first * problem.q.token;
  k += start_of(&problem, problem.k, place.pair, true);
  v += start_of(&problem, problem.v, place.pair, true);
  out += start_of(&problem, problem.out, place.pair, false) + first * problem.out.token;
  logsumexp += (long)place.pair * problem.queries + first;
  if (bias) bias += start_of(&problem, problem.bias, place.pair, false);

  read_own(queries, q, problem.q.token, count, WIDTH, scale);
  vec top[PANELS][2], total[PANELS][2];
  for (int i = 0; i < 2 * panels; ++i) top[i / 2][i % 2] = LOWEST, total[i / 2][i % 2] = 0;
  for (int i = 0; i < 2 * panels * VALUE_WIDTH; ++i) sums[i] = 0;
  ints stray = 0;

  const Walk walk = walk_of(&problem, &given, &place, 0, OWN, STREAM, false);
  for (uint number = 0; number < walk.turns; ++number) {
    const Turn turn = turn_at(&given, &place, &walk, number, STREAM, false);
    read_turn(keys, k + page_start(&given, turn, false), problem.k.token, turn, WIDTH, 1);
    read_turn(values, v + page_start(&given, turn, true), problem.v.token, turn, VALUE_WIDTH, 1);
    for (int panel = 0; panel < panels; ++panel) {
      const Meeting met = meeting_of(&problem, &given, &stray, &place, 0, turn, panel, false);
      if (met.count < 1) continue;
      score_keys(scores, keys + met.skipped * PADDED(WIDTH) / 8, queries + panel * 2 * WIDTH,
                 met.count);
      hide(scores, &problem, &given, &met, bias, &stray);
      for (int row = 0; MODIFIES && row < met.count; ++row) {
        EACH(side, 2) {
          scores[2 * row + side] =
              after_score_mod(&given, scores[2 * row + side], spot_in(&met, row, side), &stray);
        }
      }
      vec shrink[2];
      raise_tops(top[panel], shrink, scores, met.count);
      weigh(scores, met.count, top[panel], shrink, total[panel]);
      if (keep < 1) drop(scores, 0, &problem, &met, state, keep);
      gather_values(sums + panel * 2 * VALUE_WIDTH, shrink,
                    values + met.skipped * PADDED(VALUE_WIDTH) / 8, scores, met.count);
    }
  }

  report_stray(&given, stray);
  for (int i = 0; 8 * i < count; ++i) {
    vec sum = total[i / 2][i % 2], largest = top[i / 2][i % 2];
    WRITE(MATH, logsumexp + 8 * i, 1, count - 8 * i, (largest + log(sum)) * problem.unit);
    if (problem.largest)
      WRITE(MATH, logsumexp + problem.largest + 8 * i, 1, count - 8 * i, largest * problem.unit);
    write_own(out, problem.out.token, count, VALUE_WIDTH, sums, i, sum == 0 ? (vec)0 : 1 / sum);
  }
}
