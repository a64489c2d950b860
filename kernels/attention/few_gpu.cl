// Attention for one or a few queries, as in decoding, which is bound by reading the keys and values
// (Flash-Decoding). A row is one query of one head. A work-group serves a few rows that share a key
// head, over one part of the keys, and takes those in the turns of walk.cl:
//
// 1. KEY_LANES neighbours read each key, and leave their shares of its dot products.
// 2. For each row and slice, a scorer adds up the shares, and keeps a running softmax.
// 3. VALUE_LANES neighbours, a slice, read each value, and add it with the scorers' weights.
//
// The slices are merged at the end, and the parts by attention/merge.cl, if there are several.
//
// The host defines:
//   ROWS, KEYS               the rows of a work-group, and the most keys of a turn
//   KEY_LANES, VALUE_LANES   the work-items that read one key, and one value
#include "attention/mods.cl"
#include "common/piece.cl"

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
enum {
  // A work-item loads pieces of STEPS tokens, and TURNS pieces of each.
  KEY_PIECES = WIDTH / PIECE,
  KEY_TURNS = CEIL_DIV(KEY_PIECES, KEY_LANES),
  KEY_SLOTS = GROUP / KEY_LANES,
  KEY_STEPS = KEYS / KEY_SLOTS,
  VALUE_PIECES = VALUE_WIDTH / PIECE,
  VALUE_TURNS = CEIL_DIV(VALUE_PIECES, VALUE_LANES),
  SLICES = GROUP / VALUE_LANES,
  VALUE_STEPS = KEYS / SLICES,
  // The padding of these two puts the lanes of a warp in different banks.
  SHARE_PITCH = KEYS * KEY_LANES + 4,
  SUM_PITCH = GROUP * VALUE_TURNS + 32 / PIECE,
  SCRATCH = larger((ROWS)*SHARE_PITCH, (PIECE)*SUM_PITCH),
  SCORERS = ROWS * SLICES,
  STAGED = CEIL_DIV(ROWS * KEY_TURNS * KEY_LANES, GROUP),  // a work-item's pieces of the queries
};

// Given many rows unrolled, compilers load all their queries first, and run out of registers.
#if ROWS > 2
#define ROW_LOOP _Pragma("unroll 2")
#else
#define ROW_LOOP UNROLL
#endif

INLINE scalar weight_of(scalar score, scalar top) {
  scalar x = score - (top == LOWEST ? 0 : top);
  return NATIVE_EXP ? native_exp(x) : exp(x);
}

INLINE scalar sum_of_shares(local const scalar* shares) {
  scalar sum = 0;
  if (KEY_LANES % LANES) {
    EACH(i, KEY_LANES) sum += shares[i];
    return sum;
  }
  vec four = *(local const vec*)shares;
  EACH(i, KEY_LANES / LANES - 1) four += ((local const vec*)shares)[i + 1];
  return (four.x + four.y) + (four.z + four.w);
}

// Of one row's scorers.
INLINE scalar highest_of(local const scalar* tops) {
  scalar highest = tops[0];
  EACH(i, SLICES - 1) highest = fmax(highest, tops[(i + 1) * ROWS]);
  return highest;
}

// `queries` is those of a block, and `together` the heads that meet the same keys.
ENTRY attend_to_part(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias),
                     OUT(T, out), OUT(MATH, logsumexp), scalar scale, Extent queries, Extent blocks,
                     uint together, Extent bundles, Extent parts, OUT(MATH, results),
                     GIVEN_PARAMETERS) {
  const Extras given = GIVEN_VALUES;
  local Piece q_rows[ROWS][KEY_TURNS * KEY_LANES];
  local scalar scratch[SCRATCH] __attribute__((aligned(16)));
  // Of each scorer: the weights of its keys, and the factor for its slice's earlier sums.
  local scalar weights[SCORERS * VALUE_STEPS] __attribute__((aligned(16)));
  local scalar factors[SCORERS] __attribute__((aligned(16)));
  local scalar tops[SCORERS], totals[SCORERS];
  uint id = get_local_id(0), key_lane = id % KEY_LANES, slot = id / KEY_LANES;
  uint value_lane = id % VALUE_LANES, slice = id / VALUE_LANES;
  // Bundles of rows that share keys are neighbours, so that they find them in the cache.
  uint rest = GROUP_ID, first_row = peel(&rest, bundles) * ROWS, part = peel(&rest, parts);
  const Place place = place_of(&problem, &given, rest, blocks, queries.size, together, false);
  if (GENERAL && place.count < 1) return;
  uint rows = together * queries.size, first_query = place.first_query + place.first;
  k += start_of(&problem, problem.k, place.pair, true);
  v += start_of(&problem, problem.v, place.pair, true);

  // This work-item stages and scores one row. Rows past the last repeat it, and are not stored.
  uint head = min(first_row + id % ROWS, rows - 1);
  int own = min((int)peel(&head, queries), place.count - 1), query = place.first + own;
  q += start_of(&problem, problem.q, place.pair + head, false) +
       (first_query + own) * problem.q.token;
  bool is_scorer = id < SCORERS, has_bias = !GENERAL && bias && is_scorer;
  bias += start_of(&problem, problem.bias, place.pair + head, false) + query * problem.bias.token;
  int last_seen = GENERAL || problem.causal ? query + place.high : INT_MAX;
  // A part with no turn takes one that has no keys.
  const Walk walk = walk_of(&problem, &given, &place, 0, queries.size, KEYS, false);
  uint each = turns_each(walk.turns, parts), number = part * each;
  uint end = min(number + each, walk.turns);
  Turn next = turn_at(&given, &place, &walk, number, KEYS, false);
  ints stray = 0;

  Piece staged[STAGED];
  EACH(i, STAGED)
    staged[i] = load_piece(q + min((i * GROUP + id) / ROWS, (uint)KEY_PIECES - 1) * PIECE);
  EACH(i, STAGED) {
    uint at = (i * GROUP + id) / ROWS;
    if (at < KEY_TURNS * KEY_LANES) q_rows[id % ROWS][at] = zero_unless(at < KEY_PIECES, staged[i]);
  }
  scalar top = LOWEST, total = 0, sums[ROWS][VALUE_TURNS * PIECE];
  EACH(r, ROWS)
    EACH(i, VALUE_TURNS * PIECE) sums[r][i] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  do {
    const Turn turn = next;
    next = turn_at(&given, &place, &walk, ++number, KEYS, false);
    uint start = turn.token + turn.moved, last = turn.end + turn.moved - 1;
    global const BITS(T)* key_rows = k + page_start(&given, turn, false);
    global const BITS(T)* value_rows = v + page_start(&given, turn, true);
    Piece keys[KEY_STEPS][KEY_TURNS], values[VALUE_STEPS][VALUE_TURNS];
    BITS(BIAS) biases[VALUE_STEPS];
    EACH(s, VALUE_STEPS) biases[s] = 0;
    if (has_bias) {
      EACH(s, VALUE_STEPS) {
        biases[s] = bias[min(start + s * SLICES + id / ROWS, last) * problem.bias_key];
      }
    }
    EACH(s, KEY_STEPS)
      EACH(t, KEY_TURNS) {
        uint key = min(start + s * KEY_SLOTS + slot, last);
        uint at = min(t * KEY_LANES + key_lane, (uint)KEY_PIECES - 1);
        keys[s][t] = load_piece(key_rows + key * problem.k.token + at * PIECE);
      }
    EACH(s, VALUE_STEPS)
      EACH(t, VALUE_TURNS) {
        uint key = min(start + s * SLICES + slice, last);
        uint at = min(t * VALUE_LANES + value_lane, (uint)VALUE_PIECES - 1);
        values[s][t] = load_piece(value_rows + key * problem.v.token + at * PIECE);
      }

    // Step 1.
    scalar numbers[KEY_STEPS][KEY_TURNS][PIECE];
    EACH(s, KEY_STEPS)
      EACH(t, KEY_TURNS) {
        UNPACK(numbers[s][t], zero_unless(t * KEY_LANES + key_lane < KEY_PIECES, keys[s][t]));
      }
    ROW_LOOP for (int r = 0; r < ROWS; ++r) {
      scalar dots[KEY_STEPS], x[PIECE];
      EACH(s, KEY_STEPS) dots[s] = 0;
      EACH(t, KEY_TURNS) {
        UNPACK(x, q_rows[r][t * KEY_LANES + key_lane]);
        EACH(s, KEY_STEPS)
          EACH(e, PIECE) dots[s] += x[e] * numbers[s][t][e];
      }
      EACH(s, KEY_STEPS) scratch[r * SHARE_PITCH + s * GROUP + id] = dots[s];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Step 2.
    if (is_scorer) {
      scalar scores[VALUE_STEPS], before = top;
      EACH(s, VALUE_STEPS) {
        uint key = s * SLICES + id / ROWS;
        scalar dot = sum_of_shares(scratch + id % ROWS * SHARE_PITCH + key * KEY_LANES);
        scalar added = JOIN(BIAS, _decode)(ONE, biases[s]);
        int token = turn.token + key;
        bool is_seen =
            token <= min(last_seen, turn.end - 1) && (!GENERAL || token >= query + place.low);
        vec x = is_seen ? scale * dot + added : LOWEST;
        const Spot at = spot_at(&place, head, query, min(token, turn.end - 1), false);
        if (turn.is_partial) x = after_mask_mod(&given, x, at, &stray);
        scores[s] = after_score_mod(&given, x, at, &stray).x;
        top = fmax(top, scores[s]);
      }
      total *= factors[id] = weight_of(before, top);
      EACH(s, VALUE_STEPS) total += weights[s * SCORERS + id] = weight_of(scores[s], top);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Step 3.
    EACH(r, ROWS) {
      scalar factor = factors[slice * ROWS + r];
      EACH(i, VALUE_TURNS * PIECE) sums[r][i] *= factor;
    }
    EACH(s, VALUE_STEPS) {
      scalar y[VALUE_TURNS][PIECE];
      bool inside = start + s * SLICES + slice <= last;
      EACH(t, VALUE_TURNS) {
        UNPACK(y[t], zero_unless(inside, values[s][t]));
      }
      EACH(r, ROWS) {
        scalar weight = weights[s * SCORERS + slice * ROWS + r];
        EACH(i, VALUE_TURNS * PIECE) sums[r][i] += weight * y[i / PIECE][i % PIECE];
      }
    }
  } while (number < end);
  report_stray(&given, stray);

  if (is_scorer) tops[id] = top;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (is_scorer) {
    scalar highest = highest_of(tops + id % ROWS);
    totals[id] = total * (factors[id] = weight_of(top, highest));
  }
  // The slices are merged a row at a time. The rows move up, so that no index is computed.
  _Pragma("nounroll") for (uint r = 0; r < ROWS; ++r) {
    barrier(CLK_LOCAL_MEM_FENCE);
    scalar factor = factors[slice * ROWS + r], whole = 0;
    EACH(t, VALUE_TURNS)
      EACH(e, PIECE) {
        scratch[e * SUM_PITCH + (slice * VALUE_TURNS + t) * VALUE_LANES + value_lane] =
            factor * sums[0][t * PIECE + e];
      }
    EACH(j, ROWS - 1)
      EACH(i, VALUE_TURNS * PIECE) sums[j][i] = sums[j + 1][i];
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH(i, SLICES) whole += totals[i * ROWS + r];
    uint row = first_row + r, pair = row, token = peel(&pair, queries);
    uint width = row < rows && token < place.count ? VALUE_WIDTH : 0;
    pair += place.pair, token += first_query;
    long at = (long)pair * problem.queries + token;
    global scalar* result = results + (at * parts.size + part) * RESULT_SIZE;
    long to = start_of(&problem, problem.out, pair, false) + token * problem.out.token;
    for (uint d = id; d < width; d += GROUP) {
      scalar sum = 0;
      EACH(i, SLICES) {
        sum += scratch[d % PIECE * SUM_PITCH + i * VALUE_TURNS * VALUE_LANES + d / PIECE];
      }
      if (parts.size > 1) {
        result[d] = sum;
        if (d == 0)
          vstore2((float2)(highest_of(tops + r), whole), 0, result + VALUE_VECTORS * LANES);
      } else {
        PUT(T, out + to + d, whole == 0 ? 0 : sum / whole);
        if (d == 0) put_logsumexp(&problem, logsumexp + at, highest_of(tops + r), whole);
      }
    }
  }
}
