// FlashAttention for CPUs. A work-item computes some panels of 16 queries, meeting the keys a block
// at a time and rescaling its sums whenever a query's largest score grows. Scores and sums are kept
// transposed, so a vector's lanes are queries, and no step has to cross lanes.
//
// The host defines:
//   PANELS   the panels of a work-item
//   KEYS     the keys of a block
#include "attention/problem.cl"
#include "common/micro_tile.cl"

#define PADDED(width) ((width + 7) / 8 * 8)

INLINE void copy_rows(local vec* to, global const BITS(T) * from, long stride, int count,
                      int width) {
  for (int row = 0; row < count; ++row, from += stride) {
    for (int d = 0; d < width; d += 8) *to++ = READ(T, from + d, 1, width - d);
  }
}

// scores[key] = k[key] . queries, for `count` keys rounded up to whole tiles.
MULTIPLIER void score(local vec* scores, local const scalar* keys, local const vec* queries,
                      int count) {
  for (int key = 0; key < count; key += TILE_ROWS) {
    vec tile[TILE_ROWS][2];
    UNROLL for (int i = 0; i < 2 * TILE_ROWS; ++i) tile[i / 2][i % 2] = 0;
    multiply_tile(tile, TILE_ROWS, keys + key * PADDED(WIDTH), 1, PADDED(WIDTH), queries, 2, WIDTH);
    UNROLL for (int i = 0; i < 2 * TILE_ROWS; ++i) scores[2 * key + i] = tile[i / 2][i % 2];
  }
}

INLINE void accumulate_rows(local vec* sums, int rows, const vec shrink[2],
                            local const scalar* values, local const vec* weights, int count) {
  vec tile[TILE_ROWS][2];
  UNROLL for (int i = 0; i < 2 * TILE_ROWS; ++i) {
    if (i < 2 * rows) tile[i / 2][i % 2] = sums[i] * shrink[i % 2];
  }
  multiply_tile(tile, rows, values, PADDED(VALUE_WIDTH), 1, weights, 2, count);
  UNROLL for (int i = 0; i < 2 * TILE_ROWS; ++i) {
    if (i < 2 * rows) sums[i] = tile[i / 2][i % 2];
  }
}

// sums[d] = shrink * sums[d] + sum over keys of v[key][d] * weights[key]
MULTIPLIER void accumulate(local vec* sums, const vec shrink[2], local const scalar* values,
                           local const vec* weights, int count) {
  int d = 0;
  for (; d + TILE_ROWS <= VALUE_WIDTH; d += TILE_ROWS) {
    accumulate_rows(sums + 2 * d, TILE_ROWS, shrink, values + d, weights, count);
  }
  accumulate_rows(sums + 2 * d, VALUE_WIDTH % TILE_ROWS, shrink, values + d, weights, count);
}

ENTRY attention(AttentionLayout problem, IN(T, q), IN(T, k), IN(T, v), IN(BIAS, bias), OUT(T, out),
                OUT(MATH, logsumexp), scalar scale, Extent blocks, scalar keep, Philox state,
                OUT(i64, saved), local vec* queries) {
  local vec *sums = queries + PANELS * 2 * WIDTH, *scores = sums + PANELS * 2 * VALUE_WIDTH;
  local vec *keys = scores + 2 * KEYS, *values = keys + KEYS * PADDED(WIDTH) / 8;
  uint pair = get_global_id(0);
  int first = peel(&pair, blocks) * 16 * PANELS;
  int panels = min(PANELS, (problem.queries - first + 15) / 16);
  q += start_of(&problem, problem.q, pair, false);
  k += start_of(&problem, problem.k, pair, true);
  v += start_of(&problem, problem.v, pair, true);
  out += start_of(&problem, problem.out, pair, false);
  logsumexp += (long)pair * problem.queries;
  if (bias) bias += start_of(&problem, problem.bias, pair, false);
  if (keep < 1) remember(state, saved);

  vec top[PANELS][2], total[PANELS][2];
  for (int i = 0; i < 2 * panels; ++i) {
    int query = min(first + 8 * i, problem.queries - 1);
    for (int d = 0; d < WIDTH; ++d) {
      queries[(i / 2 * WIDTH + d) * 2 + i % 2] =
          scale *
          READ(T, q + query * problem.q.token + d, problem.q.token, problem.queries - query);
    }
    top[i / 2][i % 2] = LOWEST;
    total[i / 2][i % 2] = 0;
  }
  for (int i = 0; i < 2 * panels * VALUE_WIDTH; ++i) sums[i] = 0;

  int end = problem.causal ? min(problem.keys, first + 16 * panels) : problem.keys;
  for (int key = 0; key < end; key += KEYS) {
    int loaded = min(KEYS, end - key);
    copy_rows(keys, k + key * problem.k.token, problem.k.token, loaded, WIDTH);
    copy_rows(values, v + key * problem.v.token, problem.v.token, loaded, VALUE_WIDTH);
    for (int panel = 0; panel < panels; ++panel) {
      int start = first + 16 * panel,
          count = problem.causal ? min(loaded, start + 16 - key) : loaded;
      if (count <= 0) continue;
      score(scores, (local const scalar*)keys, queries + panel * 2 * WIDTH, count);
      if (bias || (problem.causal && key + count - 1 > start)) {
        for (int i = 0; i < 2 * count; ++i)
          scores[i] = masked(&problem, bias, scores[i], start + i % 2 * 8, key + i / 2);
      }
      vec high[2], shrink[2], added[2];
      UNROLL for (int side = 0; side < 2; ++side) high[side] = top[panel][side];
      for (int i = 0; i < count; ++i) {
        UNROLL for (int side = 0; side < 2; ++side) high[side] =
            larger(high[side], scores[2 * i + side]);
      }
      UNROLL for (int side = 0; side < 2; ++side) {
        shrink[side] = exp(top[panel][side] - offset_for(high[side]));
        top[panel][side] = high[side];
        high[side] = offset_for(high[side]);
        added[side] = 0;
      }
      for (int i = 0; i < count; ++i) {
        UNROLL for (int side = 0; side < 2; ++side) {
          added[side] += scores[2 * i + side] = exp_of_negative(scores[2 * i + side] - high[side]);
        }
      }
      UNROLL for (int side = 0; side < 2; ++side) total[panel][side] =
          total[panel][side] * shrink[side] + added[side];
      for (int i = 0; keep < 1 && i < 2 * ((count + 3) / 4); ++i) {
        local vec* from = scores + i / 2 * 8 + i % 2;
        vec four[4] = {from[0], from[2], from[4], from[6]};
        drop(four, &problem, state, keep, pair, start + i % 2 * 8, key + i / 2 * 4);
        UNROLL for (int j = 0; j < 4; ++j) from[2 * j] = four[j];
      }
      accumulate(sums + panel * 2 * VALUE_WIDTH, shrink, (local const scalar*)values, scores,
                 count);
    }
  }

  for (int i = 0, query = first; i < 2 * panels && query < problem.queries; ++i, query += 8) {
    vec sum = total[i / 2][i % 2], share = sum == 0 ? (vec)0 : 1 / sum;
    WRITE(MATH, logsumexp + query, 1, problem.queries - query, top[i / 2][i % 2] + log(sum));
    for (int d = 0; d < VALUE_WIDTH; ++d) {
      WRITE(T, out + query * problem.out.token + d, problem.out.token, problem.queries - query,
            share * sums[(i / 2 * VALUE_WIDTH + d) * 2 + i % 2]);
    }
  }
}
