// What FlashAttention's kernels for CPUs share. A work-item has some panels of 16 tokens of its
// own, and meets the others in turns; see walk.cl. Its own rows, its scores and its sums are kept
// transposed, so a vector's lanes are own tokens, and no step has to cross lanes. A panel is two
// vectors wide, and `side` picks one.
//
// The host defines:
//   PANELS   the panels of a work-item
//   STREAM   the most tokens of a turn, a multiple of 12
#include "attention/mods.cl"
#include "common/micro_tile.cl"

#define PADDED(width) ((width + 7) / 8 * 8)
enum { OWN = 16 * PANELS };

// `from` is the first own token's row. Tokens past `count` repeat the last.
INLINE void read_own(local vec* to, global const BITS(T) * from, long stride, int count, int width,
                     scalar factor) {
  for (int i = 0; i < min(2 * PANELS, (count + 15) / 16 * 2); ++i) {
    int token = min(8 * i, count - 1);
    for (int d = 0; d < width; ++d)
      to[(i / 2 * width + d) * 2 + i % 2] =
          factor * READ(T, from + token * stride + d, stride, count - token);
  }
}

// Stores vector `i` of the own tokens' rows.
INLINE void write_own(global BITS(T) * to, long stride, int count, int width, local const vec* sums,
                      int i, vec factor) {
  for (int d = 0; d < width; ++d)
    WRITE(T, to + 8 * i * stride + d, stride, count - 8 * i,
          factor * sums[(i / 2 * width + d) * 2 + i % 2]);
}

// `from` is the head's, and the page's.
INLINE void read_turn(local vec* to, global const BITS(T) * from, long stride, Turn turn, int width,
                      scalar factor) {
  from += (turn.token + turn.moved) * stride;
  for (int row = 0; row < min(STREAM, turn.end - turn.token); ++row, from += stride) {
    for (int d = 0; d < width; d += 8) *to++ = factor * READ(T, from + d, 1, width - d);
  }
}

// scores[token] = rows[token] . own, for `count` tokens rounded up to whole tiles.
INLINE void score(local vec* scores, local const vec* rows, local const vec* own, int count,
                  int width) {
  for (int token = 0; token < count; token += TILE_ROWS) {
    vec tile[TILE_ROWS][2];
    EACH(i, 2 * TILE_ROWS) tile[i / 2][i % 2] = 0;
    multiply_tile(tile, TILE_ROWS, (local const scalar*)rows + token * PADDED(width), 1,
                  PADDED(width), own, 2, width);
    EACH(i, 2 * TILE_ROWS) scores[2 * token + i] = tile[i / 2][i % 2];
  }
}

INLINE void gather_some(local vec* sums, int some, const vec shrink[2], local const scalar* rows,
                        local const vec* weights, int count, int width) {
  vec tile[TILE_ROWS][2];
  EACH(i, 2 * TILE_ROWS) {
    if (i < 2 * some) tile[i / 2][i % 2] = sums[i] * shrink[i % 2];
  }
  multiply_tile(tile, some, rows, PADDED(width), 1, weights, 2, count);
  EACH(i, 2 * TILE_ROWS) {
    if (i < 2 * some) sums[i] = tile[i / 2][i % 2];
  }
}

// sums[d] = shrink * sums[d] + sum over tokens of rows[token][d] * weights[token]
INLINE void gather(local vec* sums, const vec shrink[2], local const vec* rows,
                   local const vec* weights, int count, int width) {
  local const scalar* numbers = (local const scalar*)rows;
  int d = 0;
  for (; d + TILE_ROWS <= width; d += TILE_ROWS)
    gather_some(sums + 2 * d, TILE_ROWS, shrink, numbers + d, weights, count, width);
  gather_some(sums + 2 * d, width % TILE_ROWS, shrink, numbers + d, weights, count, width);
}

// Both, for rows as wide as the keys, and as wide as the values.
#define MULTIPLIERS(kind, width)                                                               \
  MULTIPLIER void score_##kind(local vec* scores, local const vec* rows, local const vec* own, \
                               int count) {                                                    \
    score(scores, rows, own, count, width);                                                    \
  }                                                                                            \
  MULTIPLIER void gather_##kind(local vec* sums, const vec shrink[2], local const vec* rows,   \
                                local const vec* weights, int count) {                         \
    gather(sums, shrink, rows, weights, count, width);                                         \
  }
MULTIPLIERS(keys, WIDTH)
MULTIPLIERS(values, VALUE_WIDTH)

// The tokens of a turn that one panel may see.
typedef struct {
  const Place* place;
  int head, by_key, is_partial;
  int own;                    // the panel's first token
  int skipped, token, count;  // of the turn's tokens
  int low, high;              // an own token sees the others from own + low to own + high
} Meeting;

INLINE Spot spot_in(const Meeting* meeting, int row, int side) {
  const Place* place = meeting->place;
  ints own = counting(meeting->own + 8 * side, place->first + place->count);
  ints other = meeting->token + row;
  return spot_at(place, meeting->head, meeting->by_key ? other : own, meeting->by_key ? own : other,
                 !meeting->by_key);
}

INLINE bool shows_row(const Extras* given, const Meeting* meeting, int row, ints* stray) {
  return any_lane(after_mask_mod(given, 0, spot_in(meeting, row, 0), stray) == 0 |
                  after_mask_mod(given, 0, spot_in(meeting, row, 1), stray) == 0);
}

// Leaves out the tokens at both ends that the mask_mod hides from the whole panel.
INLINE void trim(const Extras* given, Meeting* meeting, ints* stray) {
  int first = 0, end = meeting->count;
  while (first < end && !shows_row(given, meeting, first, stray)) ++first;
  while (first < end && !shows_row(given, meeting, end - 1, stray)) --end;
  first = first < end ? first / 12 * 12 : end;
  meeting->skipped += first, meeting->token += first, meeting->count = end - first;
}

INLINE Meeting meeting_of(const AttentionLayout* problem, const Extras* given, ints* stray,
                          const Place* place, int head, Turn turn, int panel, bool by_key) {
  long low = GENERAL ? place->low : -INT_MAX;
  long high = GENERAL || problem->causal ? place->high : INT_MAX;
  Meeting meeting = {place, head, by_key, turn.is_partial, place->first + 16 * panel};
  meeting.low = by_key ? -high : low, meeting.high = by_key ? -low : high;
  long first = (long)meeting.own - turn.token;
  // Whole tiles of the matmul, and whole blocks of dropout's numbers.
  meeting.skipped = clamp(first + meeting.low, 0L, (long)STREAM) / 12 * 12;
  meeting.token = turn.token + meeting.skipped;
  meeting.count =
      clamp(first + 16 + meeting.high, 0L, (long)clamp(turn.end - turn.token, 0, STREAM)) -
      meeting.skipped;
  if (MASKS && turn.is_partial) trim(given, &meeting, stray);
  return meeting;
}

// Adds the head's bias, if there is one, and sets hidden scores to LOWEST.
INLINE void hide(local vec* scores, const AttentionLayout* problem, const Extras* given,
                 const Meeting* meeting, global const BITS(BIAS) * bias, ints* stray) {
  int count = meeting->count, ahead = meeting->token - meeting->own;
  if (bias) {
    long own_step = meeting->by_key ? problem->bias_key : problem->bias.token;
    long step = meeting->by_key ? problem->bias.token : problem->bias_key;
    int end = meeting->place->first + meeting->place->count;
    for (int i = 0; i < 2 * count; ++i) {
      int own = min(meeting->own + i % 2 * 8, end - 1);
      scores[i] +=
          READ(BIAS, bias + own * own_step + (meeting->token + i / 2) * step, own_step, end - own);
    }
  }
  if (ahead + count - 1 > meeting->high || ahead - 15 < meeting->low) {
    for (int i = 0; i < 2 * count; ++i) {
      ints distance = ahead + i / 2 - i % 2 * 8 - IOTA;
      scores[i] = distance > meeting->high || distance < meeting->low ? (vec)LOWEST : scores[i];
    }
  }
  for (int row = 0; MASKS && meeting->is_partial && row < count; ++row) {
    EACH(side, 2) {
      scores[2 * row + side] =
          after_mask_mod(given, scores[2 * row + side], spot_in(meeting, row, side), stray);
    }
  }
}

// What dropout multiplies the weights of four rows by. Each block of Philox serves one query and
// four keys, from a multiple of four.
INLINE void draw_factors(vec factors[4], Philox state, scalar keep, long first, int keys, int own,
                         int other, bool by_key) {
  ints query = by_key ? other + IOTA / 2 : own + IOTA;
  ints fours = by_key ? own / 4 + IOTA % 2 : (ints)(other / 4);
  Block block =
      philox(state, (first + convert_long8(query)) * ((keys + 3) / 4) + convert_long8(fours));
  words a = block.word[0], b = block.word[1], c = block.word[2], d = block.word[3];
  if (by_key) {
    block.word[0] = (words)(a.s0, b.s0, c.s0, d.s0, a.s1, b.s1, c.s1, d.s1);
    block.word[1] = (words)(a.s2, b.s2, c.s2, d.s2, a.s3, b.s3, c.s3, d.s3);
    block.word[2] = (words)(a.s4, b.s4, c.s4, d.s4, a.s5, b.s5, c.s5, d.s5);
    block.word[3] = (words)(a.s6, b.s6, c.s6, d.s6, a.s7, b.s7, c.s7, d.s7);
  }
  EACH(i, 4) factors[i] = unit_float(block.word[i]) < keep ? (vec)(1 / keep) : (vec)0;
}

// It takes plain numbers, as a struct that it pointed to would have to stay in memory.
COLD void drop_rows(local vec* first, local vec* second, Philox state, scalar keep,
                    long first_query, int keys, int own, int token, int count, bool by_key) {
  for (int i = 0; i < (count + 3) / 4 * 2; ++i) {
    vec factors[4];
    draw_factors(factors, state, keep, first_query, keys, own + i % 2 * 8, token + i / 2 * 4,
                 by_key);
    EACH(row, 4) {
      first[i / 2 * 8 + 2 * row + i % 2] *= factors[row];
      if (second) second[i / 2 * 8 + 2 * row + i % 2] *= factors[row];
    }
  }
}

// Applies dropout to one array that is shaped like the scores, or to two.
INLINE void drop(local vec* first, local vec* second, const AttentionLayout* problem,
                 const Meeting* meeting, Philox state, scalar keep) {
  const Place* place = meeting->place;
  long first_query = (long)(place->pair + meeting->head) * problem->queries + place->first_query;
  drop_rows(first, second, state, keep, first_query, problem->keys, meeting->own, meeting->token,
            meeting->count, meeting->by_key);
}

// Raises each own query's `top` to its largest score, and gives the factor for its earlier sums.
INLINE void raise_tops(vec top[2], vec shrink[2], local const vec* scores, int count) {
  vec high[2] = {top[0], top[1]};
  for (int row = 0; row < count; ++row) {
    EACH(side, 2) high[side] = larger(high[side], scores[2 * row + side]);
  }
  EACH(side, 2) shrink[side] = exp(top[side] - offset_for(high[side])), top[side] = high[side];
}

// Turns scores into weights, and adds those to `total`.
INLINE void weigh(local vec* scores, int count, const vec top[2], const vec shrink[2],
                  vec total[2]) {
  vec offset[2] = {offset_for(top[0]), offset_for(top[1])}, added[2] = {(vec)0, (vec)0};
  for (int row = 0; row < count; ++row) {
    EACH(side, 2) {
      added[side] += scores[2 * row + side] =
          exp_of_negative(scores[2 * row + side] - offset[side]);
    }
  }
  EACH(side, 2) total[side] = total[side] * shrink[side] + added[side];
}
