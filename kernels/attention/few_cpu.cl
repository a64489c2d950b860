// Attention for one or a few queries, as in decoding, which is bound by reading the keys and
// values. To fill the device the keys are cut into parts, and merge.cl joins their results. A
// work-item serves one query and one part.
//
// The host defines:
//   KEYS   the most keys of a turn, a multiple of LANES
#include "attention/mods.cl"
#include "common/team.cl"

// `queries` is those of a block, and `together` the heads that meet the same keys.
ENTRY attend_to_part(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias),
                     OUT(T, out), OUT(MATH, logsumexp), scalar scale, Extent queries, Extent blocks,
                     Extent together, Extent parts, OUT(MATH, results), GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local scalar weights[KEYS];
  local vec sums[VALUE_VECTORS];
  // Queries that share keys are neighbours, so that they find them in the cache.
  uint rest = GROUP_ID, own = peel(&rest, queries), head = peel(&rest, together);
  uint part = peel(&rest, parts);
  Place place = place_of(&problem, &given, rest, blocks, queries.size, together.size, false);
  if ((int)own >= place.count) return;
  place.first += own, place.count -= own, place.pair += head, place.head += head;
  long query = place.first_query + place.first;
  q += start_of(&problem, problem.q, place.pair, false) + query * problem.q.token;
  k += start_of(&problem, problem.k, place.pair, true);
  v += start_of(&problem, problem.v, place.pair, true);
  if (bias)
    bias += start_of(&problem, problem.bias, place.pair, false) + query * problem.bias.token;
  results += (((long)place.pair * problem.queries + query) * parts.size + part) * RESULT_SIZE;

  scalar top = LOWEST, total = 0;
  for (int i = 0; i < VALUE_VECTORS; ++i) sums[i] = 0;
  ints stray = 0;
  // With one query, the walk has exactly the keys in its window.
  const Walk walk = walk_of(&problem, &given, &place, 0, 1, KEYS, false);
  uint each = turns_each(walk.turns, parts);
  for (uint number = part * each; number < min((part + 1) * each, walk.turns); ++number) {
    const Turn turn = turn_at(&given, &place, &walk, number, KEYS, false);
    long row = turn.token + turn.moved;
    global const BITS(T)* keys = k + page_start(&given, turn, false) + row * problem.k.token;
    global const BITS(T)* values = v + page_start(&given, turn, true) + row * problem.v.token;
    int count = min(KEYS, turn.end - turn.token);
    for (int key = 0; key < count; ++key) {
      vec sum = 0;
      for (int d = 0; d < WIDTH; d += LANES) {
        sum += only_first(WIDTH - d, READ(T, q + d, 1, WIDTH - d) *
                                         READ(T, keys + key * problem.k.token + d, 1, WIDTH - d));
      }
      weights[key] = scale * lane_sum(sum);
      if (bias) weights[key] += GET(BIAS, bias + (row + key) * problem.bias_key);
    }

    scalar before = top;
    for (int key = 0; key < count; key += LANES) {
      vec scores = BELOW(count - key) ? LOAD_LANES(weights + key) : (vec)LOWEST;
      Spot at = spot_at(&place, 0, place.first, counting(turn.token + key, turn.end), false);
      if (turn.is_partial) scores = after_mask_mod(&given, scores, at, &stray);
      scores = after_score_mod(&given, scores, at, &stray);
      STORE_LANES(scores, weights + key);
      top = larger(top, lane_max(scores));
    }
    vec shrink = exp_of_negative(before - offset_for(top)), added = 0;
    for (int key = 0; key < count; key += LANES) {
      vec some = exp_of_negative(LOAD_LANES(weights + key) - offset_for(top));
      STORE_LANES(some, weights + key);
      added += some;
    }
    total = total * FIRST(shrink) + lane_sum(added);

    for (int i = 0; i < VALUE_VECTORS; ++i) sums[i] *= shrink;
    for (int key = 0; key < count; ++key, values += problem.v.token) {
      for (int i = 0; i < VALUE_VECTORS; ++i)
        sums[i] += weights[key] * READ(T, values + i * LANES, 1, VALUE_WIDTH - i * LANES);
    }
  }
  report_stray(&given, stray);
  for (int i = 0; i < VALUE_VECTORS; ++i) STORE(MATH, results + i * LANES, sums[i]);
  results[VALUE_VECTORS * LANES] = top, results[VALUE_VECTORS * LANES + 1] = total;
}
