// What happens to a tile of scores between the matmuls: the bias, the masks, the mods and
// dropout.
//
// The host defines:
//   BIASED, DROPOUT   whether there is a bias, and whether there is dropout
#include "attention/stream.cl"

#define EACH_SCORE(run, column) \
  EACH_OWN_COLUMN(column)       \
    EACH_RUN(run, SCORE_UNITS)

// Where a tile lies. Its rows are keys and its columns queries, or if `by_key` the reverse.
typedef struct {
  const Place* place;
  int query, key, by_key;
  int head;  // counted from the place's
  int rows, is_partial;
} Corner;

INLINE Corner corner_of(const Place* place, Turn turn, int head, bool by_key) {
  Corner corner = {place,
                   by_key ? turn.token : place->first,
                   by_key ? place->first : turn.token,
                   by_key,
                   head,
                   turn.end - turn.token,
                   turn.is_partial};
  return corner;
}

// Scores past the last token stand in for it.
INLINE Spot spot_of(Wave wave, Corner corner, int run, int column) {
  ints row = counting(below_first(run) + (int)row_of(wave, 0), corner.rows);
  ints across = min((int)column_of(wave, column), corner.place->count - 1);
  return spot_at(corner.place, corner.head, corner.query + (corner.by_key ? row : across),
                 corner.key + (corner.by_key ? across : row), corner.by_key);
}

// exp(factor * x), where that product is at most about zero.
INLINE vec weight_of(vec x, scalar factor) {
  return NATIVE_EXP ? native_exp2(x * (factor * M_LOG2E_F)) : exp_of_negative(x * factor);
}

// `bias` is the head's.
INLINE void scale_and_bias(Wave wave, Sums* scores, const AttentionLayout* problem, Corner corner,
                           scalar scale, global const BITS(BIAS) * bias) {
#if BIASED
  bias += corner.query * problem->bias.token + corner.key * problem->bias_key;
  int queries = problem->queries - corner.query, keys = problem->keys - corner.key;
  int rows = corner.by_key ? queries : keys, columns = corner.by_key ? keys : queries;
  int row_step = corner.by_key ? problem->bias.token : problem->bias_key;
  int column_step = corner.by_key ? problem->bias_key : problem->bias.token;
  if (!corner.by_key && row_step == 1 && column_step % 4 == 0 && CAN_VECTORIZE(bias) &&
      rows >= STREAM) {
    EACH_SCORE(run, i) {
      int at = min((int)column_of(wave, i), columns - 1) * column_step + (int)row_of(wave, run);
      set_run(scores, run, i, get_run(scores, run, i) * scale + LOAD(BIAS, bias + at));
    }
  } else {
    EACH_SCORE(run, i) {
      ints at = min((int)column_of(wave, i), columns - 1) * column_step +
                counting(row_of(wave, run), rows) * row_step;
      set_run(scores, run, i, get_run(scores, run, i) * scale + GATHER(BIAS, bias, at));
    }
  }
#else
  EACH_SCORE(run, i) set_run(scores, run, i, get_run(scores, run, i) * scale);
#endif
}

// Sets to LOWEST the scores past the turn's last token, and those that the window or a causal mask
// hides. Those are the ones whose key in the tile, less their query, is below `lag` or above
// `lead`.
INLINE void hide_outside(Wave wave, Sums* scores, const AttentionLayout* problem, Corner corner) {
  int rows = corner.rows, lag = corner.query - corner.key + corner.place->low;
  int lead =
      GENERAL || problem->causal ? corner.query - corner.key + corner.place->high : INT_MAX / 2;
  if (rows >= STREAM && lead >= (corner.by_key ? OWN : STREAM) - 1 &&
      (!GENERAL || lag <= 1 - (corner.by_key ? STREAM : OWN)))
    return;
  int top = row_of(wave, 0);
  EACH_SCORE(run, i) {
    int column = column_of(wave, i);
    ints row = below_first(run) + IOTA;
    mask hidden = corner.by_key ? (row >= rows - top) | (row < column - lead - top)
                                : row > min(rows - 1, column + min(lead, STREAM)) - top;
    if (GENERAL) hidden |= corner.by_key ? row > column - lag - top : row < column + lag - top;
    set_run(scores, run, i, hidden ? (vec)LOWEST : get_run(scores, run, i));
  }
}

// The same, and for the scores that the mask_mod hides.
INLINE void hide(Wave wave, Sums* scores, const AttentionLayout* problem, const Extras* given,
                 Corner corner, ints* stray) {
  hide_outside(wave, scores, problem, corner);
  if (!MASKS || !corner.is_partial) return;
  EACH_SCORE(run, i) {
    set_run(scores, run, i,
            after_mask_mod(given, get_run(scores, run, i), spot_of(wave, corner, run, i), stray));
  }
}

// Raises each own query's top to its largest score, and gives what the tops were before.
TOGETHER void raise_tops(Wave wave, Shared shared, const Sums* scores, scalar* tops,
                         scalar* before) {
  EACH_OWN_COLUMN(i) before[i] = tops[i];
  EACH_SCORE(run, i) {
    vec x = get_run(scores, run, i);
    tops[i] = fmax(fmax(fmax(fmax(tops[i], x.x), x.y), x.z), x.w);
  }
  combine_columns(wave, shared, tops, true);
}

// Which of a run's weights dropout keeps. The numbers are those of draw_factors() in panels.cl.
INLINE mask is_kept(Wave wave, const AttentionLayout* problem, Corner corner, Philox state,
                    scalar keep, int run, int column) {
  int row = row_of(wave, run), across = column_of(wave, column);
  int query = corner.query + (corner.by_key ? row : across);
  int key = corner.key + (corner.by_key ? across : row);
  longs queries = (long)(corner.place->pair + corner.head) * problem->queries +
                  corner.place->first_query + query +
                  (corner.by_key ? convert_long4(IOTA) : (longs)0);
  Block block = philox(state, queries * ((problem->keys + 3) / 4) + key / 4);
  words a = block.word[0], b = block.word[1], c = block.word[2], d = block.word[3];
  words bits = !corner.by_key ? (words)(a.x, b.x, c.x, d.x)
               : key & 2      ? (key & 1 ? d : c)
                              : (key & 1 ? b : a);
  return unit_float(bits) < keep;
}
