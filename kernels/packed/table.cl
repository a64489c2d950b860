// bitsandbytes' 4-bit formats, NF4 and FP4. Levels index a table of values, and go column after
// column, the first of two in a byte's high half. Each block of them has a scale, and blocks run on
// from one column into the next. A matmul needs a depth that is a multiple of 32.
//
// The host defines:
//   NESTED   whether scales are themselves 8-bit levels, less their mean, with a scale for each 256
#define HAS_TABLE 1
#define HAS_ZEROS 0
enum { SCALES_COLUMNS = 0, HAS_WHOLE_TILES = 0 };
#include "packed/weight.cl"

INLINE float scale_at(Weight weight, long level) {
  ulong block = level >> weight.block_shift;
#if NESTED
  return weight.scale_values[weight.scale_levels[block]] * weight.scales[block / 256] +
         *weight.scale_mean;
#else
  return weight.scales[block];
#endif
}

#if CPU_SCHEDULE
#include "packed/table_cpu.cl"
#else
INLINE float value_at(Table table, uchar offset) {
  return *(local const float*)((local const char*)table + offset);
}

// Each byte is made an offset into the table, which leaves one instruction for each look-up.
INLINE float4 look_up(Table table, uint word, uint low_halves) {
  uchar4 at = as_uchar4(word & low_halves << 2);
  return (float4)(value_at(table, at.x), value_at(table, at.y), value_at(table, at.z),
                  value_at(table, at.w));
}

INLINE float8 decode_step(uint4 levels, Table table, uint low_halves) {
  float4 even = look_up(table, levels.x >> 2, low_halves);
  float4 odd = look_up(table, levels.x << 2, low_halves);
  return (float8)(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

INLINE float8 decode_word(uint word, Table table) { return decode_step(word, table, 0x0f0f0f0f); }
#endif

#ifdef KERNEL_unpack
INLINE float8 unpack_eight(Weight weight, Table table, int first_column, uint i, Extent column) {
  long word = (long)first_column * weight.depth / 8 + i;
  return decode_word(((global const uint*)weight.levels)[word], table) * scale_at(weight, 8 * word);
}
#else
INLINE global const uint* levels_of(Weight weight, int n) {
  return (global const uint*)weight.levels + (long)n * ((uint)weight.depth / 8);
}

INLINE Scales load_scales(Weight weight, int n, int k) {
  Scales scales;
  scales.factors = 0, scales.zeros = 0;
  EACH(j, COLUMNS)
    LANE(float, scales.factors, j) =
        scale_at(weight, (long)column_of(weight, n + j) * weight.depth + k);
  return scales;
}

#if CPU_SCHEDULE
INLINE void fetch_ahead(Weight weight, int n, int k) { fetch_next_tile(weight, n, k, 4); }

INLINE Line load_line(Weight weight, int n, uint k) {
  // PoCL's vload16() would take eight bytes at a time here.
  typedef Line __attribute__((aligned(16))) Unaligned;
  return *(global const Unaligned*)(levels_of(weight, n) + k / 8);
}
#else
#include "common/piece.cl"

enum { STEPS = 4, SHARING_STEPS = STEPS };

INLINE uint place_of(uint piece, uint step, int part) {
  return 32 * piece + 8 * step + PIECE * part;
}
INLINE uint4 next_step(uint4 levels) { return levels.yzwx; }

INLINE uint4 load_levels(Weight weight, int n, uint piece) {
  return ((global const uint4*)levels_of(weight, n))[piece];
}
#endif
#endif
