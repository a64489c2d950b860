// A packed weight of `width` columns, each of `depth` levels; see engines/packed/packed.h. A
// program joins the file of one format, int8.cl, int4.cl or table.cl, with gpu.cl, cpu.cl or
// unpack.cl, whose openings say what they need from it. Before it includes this, a format says:
//   HAS_TABLE         Whether levels index a table of sixteen values.
//   HAS_ZEROS         Whether each scale comes with a number that is added to its weights.
//   SCALES_COLUMNS    Whether one scale serves a whole column.
//   HAS_WHOLE_TILES   Whether the width is a multiple of eight.
//
// The host defines:
//   SCALES    the scales' dtype
//   COLUMNS   how many columns a matmul takes at a time
//   SPAN      each aligned run of so many levels has one scale
#include "common/extent.cl"

typedef struct {
  global const uchar* levels;
  global const BITS(SCALES) * scales;
  global const uchar* scale_levels;
  global const float *scale_values, *scale_mean;
  int width, depth, block_shift;
} Weight;

// The sixteen values that levels stand for, if the format has them. They are a register on a CPU.
// On a GPU each has a bank of local memory to itself, so that no look-ups conflict.
#if CPU_SCHEDULE
typedef float16 Table;
#else
typedef local const float* Table;
#endif

TOGETHER Table load_table(global const float* values, local float room[16]) {
#if !HAS_TABLE
  return 0;
#elif CPU_SCHEDULE
  return vload16(0, values);
#else
  for (int i = get_local_id(0); i < 16; i += GROUP) room[i] = values[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  return room;
#endif
}

// A number for each of the columns that a matmul takes at a time.
typedef JOIN(float, COLUMNS) Columns;

// Columns past the last repeat it, and are not stored.
INLINE int column_of(Weight weight, int n) {
  return HAS_WHOLE_TILES ? n : min(n, weight.width - 1);
}

// The scales of such columns, and what each adds to all its weights.
typedef struct {
  Columns factors, zeros;
} Scales;

#if !HAS_ZEROS
// See int4.cl.
INLINE Columns mended(Weight weight, global const BITS(T) * x, int n, Columns totals) {
  return totals;
}
#endif

// Stores one row's totals for those columns. Scales that serve whole columns are applied here.
INLINE void finish(Weight weight, global BITS(T) * row, global const BITS(T) * bias, int n,
                   Columns totals) {
  float each[COLUMNS];
  EACH(j, COLUMNS) each[j] = LANE(float, totals, j);
  if (SCALES_COLUMNS) {
    EACH(j, COLUMNS) each[j] *= GET(SCALES, weight.scales + column_of(weight, n + j));
  }
  if (bias) {
    EACH(j, COLUMNS) each[j] += GET(T, bias + column_of(weight, n + j));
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
  fetch_bytes(weight.levels + level * bits / 8, PACKED_LINE * COLUMNS * bits / 8);
}
