// Flash attention. A work-group computes QUERIES queries, meeting the keys KEYS at a time and
// rescaling its sums whenever a query's largest score grows. A work-item has a vector of four
// queries; with it, it scores four keys, then sums a few vectors of the value's width.
#include "attention/problem.cl"

#define COLUMNS (QUERIES / 4)  // work-items with different queries
#define BANDS (KEYS / 4)       // work-items with the same ones
#define VECTORS(width) ((width + 3) / 4)
#define CHUNKS ((VECTORS(VALUE_WIDTH) + BANDS - 1) / BANDS)
#define WIDEST VECTORS(larger(WIDTH, VALUE_WIDTH))
// An odd number of vectors, so that the rows of a tile start on different banks.
#define PITCH (WIDEST | 1)

// Zero past the row's width. ALIGNED says that every row starts on a whole vector, and ends on one.
INLINE vec read_row(global const BITS(T) * row, int d, int width) {
  if (ALIGNED) return LOAD(T, row + d);
  return BELOW(width - d) ? GATHER(T, row, counting(d, width)) : (vec)0;
}

// A work-item's vectors of a tile of keys or values. If they are few, they wait in registers, so
// that the tile is on its way while the one before it is in use.
#define SHARE ((KEYS * WIDEST + GROUP - 1) / GROUP)
#define PREFETCHES (SHARE <= 4)

typedef struct {
  global const BITS(T) * first;
  long stride;
  int count, width, unused[2];  // GPU compilers copy implicit padding through memory
  vec share[PREFETCHES ? SHARE : 1];
} Rows;

// Vector i of the tile. Rows from `count` on repeat the last; their keys are masked.
INLINE vec vector_of(const Rows* rows, uint i) {
  uint row = min(i / VECTORS(rows->width), (uint)min(rows->count, KEYS) - 1);
  return read_row(rows->first + row * rows->stride, i % VECTORS(rows->width) * 4, rows->width);
}

INLINE Rows fetch_tile(global const BITS(T) * all, long stride, int key, int end, int width) {
  Rows rows = {all + key * stride, stride, end - key, width};
  if (PREFETCHES && key < end) {
    UNROLL for (uint n = 0; n < SHARE; ++n) rows.share[n] =
        vector_of(&rows, n * GROUP + get_local_id(0));
  }
  return rows;
}

INLINE void stash_tile(local vec* tile, const Rows* rows) {
  uint vectors = VECTORS(rows->width);
#if PREFETCHES
  UNROLL for (uint n = 0, i = get_local_id(0); n < SHARE; ++n, i += GROUP) {
    if (i < KEYS * vectors) tile[i / vectors * PITCH + i % vectors] = rows->share[n];
  }
#else
  _Pragma("unroll 4") for (uint i = get_local_id(0); i < KEYS * vectors; i += GROUP) {
    tile[i / vectors * PITCH + i % vectors] = vector_of(rows, i);
  }
#endif
}

ENTRY attention(FORWARD_PARAMETERS, Extent blocks, scalar keep, Philox state, OUT(i64, saved)) {
  local vec queries[4 * VECTORS(WIDTH)][COLUMNS], tile[KEYS * PITCH];
  local vec weights[KEYS][COLUMNS], shared[BANDS][COLUMNS];
  uint pair = GROUP_ID, column = get_local_id(0) % COLUMNS, band = get_local_id(0) / COLUMNS;
  // The last queries first, as under a causal mask they take longest.
  int first = (blocks.size - 1 - peel(&pair, blocks)) * QUERIES, query = first + 4 * column;
  OPEN_PAIR(pair);
  if (keep < 1) remember(state, saved + saved_offset);

  for (uint i = get_local_id(0); i < QUERIES * VECTORS(WIDTH); i += GROUP) {
    uint row = i % QUERIES, d = i / QUERIES * 4;
    vec x = scale *
            read_row(q + min(first + (int)row, problem.queries - 1) * problem.q.token, d, WIDTH);
    local scalar* to = (local scalar*)queries[d] + row;
    to[0] = x.x, to[QUERIES] = x.y, to[2 * QUERIES] = x.z, to[3 * QUERIES] = x.w;
  }
  vec top = LOWEST, total = 0, sums[CHUNKS][4];
  UNROLL for (int i = 0; i < 4 * CHUNKS; ++i) sums[i / 4][i % 4] = 0;

  int end = problem.causal ? min(problem.keys, first + QUERIES) : problem.keys;
  Rows keys = fetch_tile(k, problem.k.token, 0, end, WIDTH);
  for (int key = 0; key < end; key += KEYS) {
    stash_tile(tile, &keys);
    barrier(CLK_LOCAL_MEM_FENCE);
    Rows values = fetch_tile(v, problem.v.token, key, end, VALUE_WIDTH);
    vec scores[4] = {(vec)0, (vec)0, (vec)0, (vec)0};
    _Pragma("unroll 2") for (int d = 0; d < VECTORS(WIDTH); ++d) {
      vec q0 = queries[4 * d][column], q1 = queries[4 * d + 1][column];
      vec q2 = queries[4 * d + 2][column], q3 = queries[4 * d + 3][column];
      UNROLL for (int i = 0; i < 4; ++i) {
        vec x = tile[(4 * band + i) * PITCH + d];
        scores[i] = x.w * q3 + (x.z * q2 + (x.y * q1 + (x.x * q0 + scores[i])));
      }
    }
    UNROLL for (int i = 0; i < 4; ++i) scores[i] =
        masked(&problem, bias, scores[i], query, key + 4 * band + i);
    shared[band][column] = larger(larger(scores[0], scores[1]), larger(scores[2], scores[3]));
    barrier(CLK_LOCAL_MEM_FENCE);

    stash_tile(tile, &values);
    keys = fetch_tile(k, problem.k.token, key + KEYS, end, WIDTH);
    vec before = top;
    UNROLL for (int other = 0; other < BANDS; ++other) top = larger(top, shared[other][column]);
    vec offset = offset_for(top), shrink = exp_of_negative(before - offset);
    UNROLL for (int i = 0; i < 4; ++i) scores[i] = exp_of_negative(scores[i] - offset);
    total = total * shrink + (scores[0] + scores[1]) + (scores[2] + scores[3]);
    if (DROPOUT) drop(scores, &problem, state, keep, pair, query, key + 4 * band);
    UNROLL for (int i = 0; i < 4; ++i) weights[4 * band + i][column] = scores[i];
    UNROLL for (int i = 0; i < 4 * CHUNKS; ++i) sums[i / 4][i % 4] *= shrink;
    barrier(CLK_LOCAL_MEM_FENCE);

    _Pragma("unroll 4") for (int row = 0; row < KEYS; ++row) {
      vec weight = weights[row][column];
      UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
        vec x = tile[row * PITCH + min(chunk * BANDS + band, VECTORS(VALUE_WIDTH) - 1u)];
        sums[chunk][0] += x.x * weight, sums[chunk][1] += x.y * weight;
        sums[chunk][2] += x.z * weight, sums[chunk][3] += x.w * weight;
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  shared[band][column] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  total = 0;
  UNROLL for (int other = 0; other < BANDS; ++other) total += shared[other][column];
  int count = problem.queries - query;
  if (band == 0 && count > 0) WRITE(MATH, logsumexp + query, 1, count, top + log(total));
  vec share = total == 0 ? (vec)0 : 1 / total;
  UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    int d = 4 * (chunk * BANDS + band);
#define WRITE_QUERY(i, lane)                                                                       \
  if (i < count && d < VALUE_WIDTH) {                                                              \
    vec row =                                                                                      \
        (vec)(sums[chunk][0].lane, sums[chunk][1].lane, sums[chunk][2].lane, sums[chunk][3].lane); \
    WRITE(T, out + (query + i) * problem.out.token + d, 1, VALUE_WIDTH - d, row * share.lane);     \
  }
    WRITE_QUERY(0, x) WRITE_QUERY(1, y) WRITE_QUERY(2, z) WRITE_QUERY(3, w)
  }
}
