// What happens to a tile of scores between the matmuls: the bias, the masks and dropout.
//
// The host defines:
//   BIASED, DROPOUT   whether there is a bias, and whether there is dropout
//   NATIVE_EXP        whether the driver's native_exp2 is accurate enough
#include "attention/stream.cl"

#define EACH_SCORE(run, column) \
  EACH_OWN_COLUMN(column)       \
    EACH_RUN(run, SCORE_UNITS)

// Where a tile lies. Its rows are keys and its columns queries, or if `by_key` the reverse.
typedef struct {
  int query, key, by_key;
  uint pair;
} Corner;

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

// Sets to LOWEST the scores past the last streamed token, and those that a causal mask hides.
INLINE void hide(Wave wave, Sums* scores, const AttentionLayout* problem, Corner corner) {
  int rows = corner.by_key ? problem->queries - corner.query : problem->keys - corner.key;
  int lead = problem->causal ? corner.query - corner.key : INT_MAX / 2;
  if (rows >= STREAM && lead >= (corner.by_key ? OWN : STREAM) - 1) return;
  int top = row_of(wave, 0);
  EACH_SCORE(run, i) {
    int column = column_of(wave, i);
    ints row = below_first(run) + IOTA;
    mask hidden = corner.by_key ? (row >= rows - top) | (row < column - lead - top)
                                : row > min(rows - 1, column + min(lead, STREAM)) - top;
    set_run(scores, run, i, hidden ? (vec)LOWEST : get_run(scores, run, i));
  }
}

// Which of a run's weights dropout keeps. The numbers are those of drop() in problem.cl.
INLINE mask is_kept(Wave wave, const AttentionLayout* problem, Corner corner, Philox state,
                    scalar keep, int run, int column) {
  int row = row_of(wave, run), across = column_of(wave, column);
  int query = corner.query + (corner.by_key ? row : across);
  int key = corner.key + (corner.by_key ? across : row);
  longs queries = (long)corner.pair * problem->queries + query +
                  (corner.by_key ? convert_long4(IOTA) : (longs)0);
  Block block = philox(state, queries * ((problem->keys + 3) / 4) + key / 4);
  words a = block.word[0], b = block.word[1], c = block.word[2], d = block.word[3];
  words bits = !corner.by_key ? (words)(a.x, b.x, c.x, d.x)
               : key & 2      ? (key & 1 ? d : c)
                              : (key & 1 ? b : a);
  return unit_float(bits) < keep;
}
