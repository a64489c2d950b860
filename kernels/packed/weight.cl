// A packed weight of `width` columns, each of `depth` levels; see engines/packed/packed.h. A
// program joins the file of one format, int8.cl, int4.cl or table.cl, with gpu.cl, cpu.cl or
// unpack.cl, whose openings say what they need from it. Each aligned run of SPAN levels has one
// scale.
#include "common/extent.cl"

#define WEIGHT_PARAMETERS                                                    \
  IN(u8, levels), IN(SCALES, scales), IN(f32, values), IN(u8, scale_levels), \
      IN(f32, scale_values), IN(f32, scale_mean), int width, int depth, int block_shift

typedef struct {
  global const uchar *levels, *scale_levels;
  global const BITS(SCALES) * scales;
  global const float *scale_values, *scale_mean;
  int width, depth, block_shift;
} Weight;

#define OPEN_WEIGHT                                                               \
  Weight weight;                                                                  \
  weight.levels = levels + levels_offset, weight.scales = scales + scales_offset; \
  weight.scale_levels = scale_levels + scale_levels_offset;                       \
  weight.scale_values = scale_values + scale_values_offset;                       \
  weight.scale_mean = scale_mean + scale_mean_offset;                             \
  weight.width = width, weight.depth = depth, weight.block_shift = block_shift

// Declares `table`, the sixteen values that levels stand for, if the format has them. It is a
// register on a CPU. On a GPU each value has a bank of local memory to itself, so that no look-ups
// conflict.
#if !HAS_TABLE
typedef int Table;
#define OPEN_TABLE Table table = 0
#elif CPU_SCHEDULE
typedef float16 Table;
#define OPEN_TABLE Table table = vload16(0, values + values_offset)
#else
typedef local const float* Table;
#define OPEN_TABLE                                                                        \
  local float table[16];                                                                  \
  for (int i = get_local_id(0); i < 16; i += GROUP) table[i] = values[values_offset + i]; \
  barrier(CLK_LOCAL_MEM_FENCE)
#endif

// A product takes so many columns at a time. Those past the last repeat it, and are not stored.
#if CPU_SCHEDULE
#define COLUMNS 8
#else
#define COLUMNS 4
#endif
typedef JOIN(float, COLUMNS) Columns;
#define COLUMN(n) (HAS_WHOLE_TILES ? (n) : min(n, weight.width - 1))

// The scales of those columns, and what each adds to all its weights.
typedef struct {
  Columns factors, zeros;
} Scales;

#if !HAS_ZEROS
#define mended(weight, x, n, totals) (totals)  // see int4.cl
#endif

// Stores one row's totals for those columns. Scales that serve whole columns are applied here.
INLINE void finish(Weight weight, global BITS(T) * row, global const BITS(T) * bias,
                   long bias_offset, int n, Columns totals) {
  float each[COLUMNS];
  EACH(j, COLUMNS) each[j] = LANE(float, totals, j);
  if (SCALES_COLUMNS) {
    EACH(j, COLUMNS) each[j] *= GET(SCALES, weight.scales + COLUMN(n + j));
  }
  if (bias) {
    EACH(j, COLUMNS) each[j] += GET(T, bias + bias_offset + COLUMN(n + j));
  }
  UP_TO(j, 0, weight.width - n, COLUMNS) PUT(T, row + n + j, each[j]);
}

// A CPU does not foresee reads that go from column to column. Fetching past a buffer is harmless.
INLINE void fetch_bytes(global const void* first, int count) {
#ifdef __x86_64__
  EACH(i, count / 64) __builtin_prefetch((global const char*)first + 64 * i, 0, 2);
#endif
}

// All formats keep a tile's levels together. This fetches a line's share of the next tile's.
INLINE void fetch_next_tile(Weight weight, int n, int k, int bits) {
  long level = (long)(n + COLUMNS) * weight.depth + (long)k * COLUMNS;
  fetch_bytes(weight.levels + level * bits / 8, 128 * COLUMNS * bits / 8);
}
