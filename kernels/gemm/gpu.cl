// A work-group computes a TILE_M by TILE_N tile, and a work-item ITEM_M by ITEM_N results of it in
// registers, as 4 by 4 squares spread evenly over the tile so that reads of local memory do not
// conflict. Slices of TILE_K go through two local buffers: the next one is fetched into registers
// while the current one is multiplied, with one barrier for each slice.
#include "gemm/problem.cl"

#define ITEMS_M (TILE_M / ITEM_M)
#define ITEMS_N (TILE_N / ITEM_N)
#define PAD 4  // keeps transposing stores on different banks, and rows aligned

// With native fp16 the slices stay half precision, which halves the traffic of local memory. The
// sums never do: such GPUs multiply halves into a float in one instruction.
#if STAGES_HALVES
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half staged;
typedef half4 staged4;
#define TO_STAGED convert_half4
#else
typedef scalar staged;
typedef vec staged4;
#define TO_STAGED
#endif

// How a work-item fetches its share of an operand's slice: COUNT loads of WIDTH elements, all at
// one k, with neighbouring work-items at neighbouring addresses.
typedef struct {
  int tile, width, along_depth, bounded;
} Style;

#define COUNT(tile, width) (tile * TILE_K / (GROUP * width))

INLINE int own_k(Style style) {
  uint id = get_local_id(0);
  return style.along_depth ? id % (TILE_K / style.width) * style.width : id / (GROUP / TILE_K);
}

INLINE int own_outer(Style style, int load) {
  uint id = get_local_id(0);
  return style.along_depth ? id / (TILE_K / style.width) + load * (GROUP * style.width / TILE_K)
                           : (id % (GROUP / TILE_K) + load * (GROUP / TILE_K)) * style.width;
}

// `room` is what is left of the outer axis. Elements past either axis, or the image, become zero.
INLINE vec fetch(Style style, global const BITS(T) * data, const Operand* operand, int4 place,
                 int room, int k_room) {
  if (room <= 0 || k_room <= 0 || (style.bounded && !is_inside(operand, place))) return 0;
  if (style.width == 1) return GET(T, data + place.x);
  int count = style.along_depth ? k_room : room;
  if (count >= 4 && CAN_VECTORIZE(data + place.x)) return LOAD(T, data + place.x);
  vec x = GATHER(T, data + place.x, counting(0, count));
  return BELOW(count) ? x : (vec)0;
}

INLINE void stash(Style style, local staged* slice, int load, vec value) {
  staged4 x = TO_STAGED(value);
  int row = style.tile + PAD;
  local staged* to = slice + own_k(style) * row + own_outer(style, load);
  if (style.width == 1) {
    *to = x.x;
  } else if (style.along_depth) {
    to[0] = x.x, to[row] = x.y, to[2 * row] = x.z, to[3 * row] = x.w;
  } else {
    *(local staged4*)to = x;
  }
}

#define EACH_LOAD(x) UNROLL for (int load = 0; load < x##_LOADS; ++load)
#define a_LOADS COUNT(TILE_M, A_WIDTH)
#define b_LOADS COUNT(TILE_N, B_WIDTH)

#define PREPARE(x, axis)                                                                   \
  x += x##_offset + problem.x.base + tile.batch * problem.x.batch_stride;                  \
  int4 x##_places[x##_LOADS];                                                              \
  vec x##_next[x##_LOADS];                                                                 \
  EACH_LOAD(x) {                                                                           \
    int index = min(tile.axis + own_outer(x##_style, load), problem.axis.size - 1);        \
    x##_places[load] = problem.x.origin + place_of(&problem.axis, problem.x.outer, index); \
  }

#define FETCH(x, axis, first_k)                                                              \
  {                                                                                          \
    int own = first_k + own_k(x##_style);                                                    \
    int4 shift = place_of(&problem.k, problem.x.depth, own);                                 \
    EACH_LOAD(x) {                                                                           \
      int room = problem.axis.size - tile.axis - own_outer(x##_style, load);                 \
      x##_next[load] =                                                                       \
          fetch(x##_style, x, &problem.x, x##_places[load] + shift, room, tile.k_end - own); \
    }                                                                                        \
  }

#define STASH(x, buffer) \
  EACH_LOAD(x) stash(x##_style, (local staged*)x##_slices[buffer], load, x##_next[load]);

ENTRY gemm(PARAMETERS) {
  local staged4 a_slices[2][TILE_K][(TILE_M + PAD) / 4], b_slices[2][TILE_K][(TILE_N + PAD) / 4];
  const Style a_style = {TILE_M, A_WIDTH, A_ALONG_DEPTH, A_BOUNDED};
  const Style b_style = {TILE_N, B_WIDTH, B_ALONG_DEPTH, B_BOUNDED};
  Tile tile = tile_of(&problem, GROUP_ID);
  int across = get_local_id(0) % ITEMS_N, down = get_local_id(0) / ITEMS_N;
  PREPARE(a, m)
  PREPARE(b, n)
  vec sums[ITEM_M][ITEM_N / 4];
  UNROLL for (int i = 0; i < ITEM_M; ++i) {
    UNROLL for (int j = 0; j < ITEM_N / 4; ++j) sums[i][j] = 0;
  }

  FETCH(a, m, tile.k)
  FETCH(b, n, tile.k)
  for (int k = tile.k, buffer = 0; k < tile.k_end; k += TILE_K, buffer ^= 1) {
    STASH(a, buffer)
    STASH(b, buffer)
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH(a, m, k + TILE_K)
    FETCH(b, n, k + TILE_K)
    UNROLL for (int step = 0; step < TILE_K; ++step) {
      vec right[ITEM_N / 4];
      UNROLL for (int j = 0; j < ITEM_N / 4; ++j) {
        right[j] = TO_VEC(b_slices[buffer][step][j * ITEMS_N + across]);
      }
      UNROLL for (int i = 0; i < ITEM_M; i += 4) {
        vec left = TO_VEC(a_slices[buffer][step][i / 4 * ITEMS_M + down]);
        UNROLL for (int j = 0; j < ITEM_N / 4; ++j) {
          sums[i][j] += left.x * right[j];
          sums[i + 1][j] += left.y * right[j];
          sums[i + 2][j] += left.z * right[j];
          sums[i + 3][j] += left.w * right[j];
        }
      }
    }
  }

  OPEN_RESULT(tile.batch);
  Columns columns[ITEM_N / 4];
#define COLUMN(j) (tile.n + 4 * (j * ITEMS_N + across))
  UNROLL for (int j = 0; j < ITEM_N / 4; ++j) columns[j] =
      columns_at(&problem, min(COLUMN(j), problem.n.size - 1), LANES);
  // Not unrolled, to keep the code small. The rows move up one at a time instead, since a computed
  // index would put the sums in memory.
  _Pragma("nounroll") for (int i = 0; i < ITEM_M; ++i) {
    int m = tile.m + 4 * (i / 4 * ITEMS_M + down) + i % 4;
#define STORE_VECTOR_OF_ROW(j)                                                                 \
  if (m < problem.m.size && COLUMN(j) < problem.n.size) {                                      \
    if (partials) {                                                                            \
      STORE(MATH, partials + partials_offset + partial_at(&problem, tile.slice, m, COLUMN(j)), \
            sums[0][j]);                                                                       \
    } else {                                                                                   \
      store_row(&problem, out, addend, m, columns[j], sums[0][j], alpha, beta);                \
    }                                                                                          \
  }
    STORE_VECTOR_OF_ROW(0)
#if ITEM_N == 8
    STORE_VECTOR_OF_ROW(1)
#endif
    UNROLL for (int row = 0; row + 1 < ITEM_M; ++row) {
      UNROLL for (int j = 0; j < ITEM_N / 4; ++j) sums[row][j] = sums[row + 1][j];
    }
  }
}
