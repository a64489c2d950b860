// bitsandbytes' 4-bit formats, NF4 and FP4. Levels index a table of values, and go column after
// column, the first of two in a byte's high half. Each block of them has a scale, and blocks run on
// from one column into the next. A product needs a depth that is a multiple of 32.
//
// NESTED scales are themselves 8-bit levels, less their mean, with a scale for each 256.
#define HAS_TABLE 1
#define HAS_ZEROS 0
#define SCALES_COLUMNS 0
#define HAS_WHOLE_TILES 0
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
// By the low four bits of each index. CPU drivers' shuffle() takes a lane at a time.
INLINE float16 look_up(Table table, int16 index) {
#if defined(__AVX512F__)
  return __builtin_ia32_permvarsf512(table, index);
#elif defined(__AVX2__)
#define FROM(values)                                       \
  (float16)(__builtin_ia32_permvarsf256(values, index.lo), \
            __builtin_ia32_permvarsf256(values, index.hi))
  return index << 28 < 0 ? FROM(table.hi) : FROM(table.lo);
#else
  return shuffle(table, as_uint16(index));
#endif
}

INLINE float8 decode_word(uint word, Table table) {
  int8 levels = (int8)as_int(word) >> (int8)(4, 0, 12, 8, 20, 16, 28, 24);
  return look_up(table, (int16)(levels, levels)).lo;
}
#else
// Each byte is made an offset into the table, which leaves one instruction for each look-up.
INLINE float4 look_up(Table table, uint word, uint low_halves) {
  uchar4 at = as_uchar4(word & low_halves << 2);
#define VALUE(offset) *(local const float*)((local const char*)table + offset)
  return (float4)(VALUE(at.x), VALUE(at.y), VALUE(at.z), VALUE(at.w));
}

INLINE float8 decode_step(uint4 levels, Table table, uint low_halves) {
  float4 even = look_up(table, levels.x >> 2, low_halves);
  float4 odd = look_up(table, levels.x << 2, low_halves);
  return (float8)(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

INLINE float8 decode_word(uint word, Table table) { return decode_step(word, table, 0x0f0f0f0f); }
#endif

#define START_OF(n) ((long)(n) * weight.depth)

#ifdef KERNEL_unpack
INLINE float8 unpack_eight(Weight weight, Table table, int first_column, uint i, Extent column) {
  long word = START_OF(first_column) / 8 + i;
  return decode_word(((global const uint*)weight.levels)[word], table) * scale_at(weight, 8 * word);
}
#else
#define LEVELS_OF(n) ((global const uint*)weight.levels + (long)(n) * ((uint)weight.depth / 8))

INLINE Scales load_scales(Weight weight, int n, int k) {
#define SCALE(j) scale_at(weight, START_OF(COLUMN(n + j)) + k)
  Scales scales;
  scales.factors = (float4)(SCALE(0), SCALE(1), SCALE(2), SCALE(3)), scales.zeros = 0;
  return scales;
}

#if CPU_SCHEDULE
typedef int16 Line;

#define PLACE(step, lane) (8 * (lane) + ((step) ^ 1))
#define BY_QUARTER s0000111122223333

INLINE Line load_line(Weight weight, int n, int k) {
  global const uint* from = LEVELS_OF(n) + (uint)k / 8;
  int last = (weight.depth - k) / 32 - 1;
  if (last >= 3) return as_int16(vload16(0, from));
  uint4 end = vload4(last, from);
  return as_int16((uint16)(vload4(0, from), vload4(min(1, last), from), end, end));
}

INLINE float16 decode_line(Line line, int step, Table table) {
  return look_up(table, line >> 4 * step);
}
#else
#define STEPS 4
#define SHARING_STEPS STEPS
#define PLACE(piece, step, part) (32 * (piece) + 8 * (step) + PIECE * (part))
#define NEXT_STEP(levels) (levels).yzwx

INLINE uint4 load_levels(Weight weight, int n, uint piece) {
  return ((global const uint4*)LEVELS_OF(n))[piece];
}
#endif
#endif
