// Signed bytes, column after column, with a scale for each column.
#define HAS_TABLE 0
#define HAS_ZEROS 0
#define SCALES_COLUMNS 1
#define HAS_WHOLE_TILES 0
#include "packed/weight.cl"

#define LEVELS_OF(n) ((global const char*)weight.levels + (long)(n) * weight.depth)

INLINE Scales load_scales(Weight weight, int n, int k) {
  Scales scales;
  scales.factors = 1, scales.zeros = 0;
  return scales;
}

#if CPU_SCHEDULE
typedef global const char* Line;

#define PLACE(step, lane) (16 * (step) + (lane))
#define UNIT(step) 1
#define BY_QUARTER s0000111122223333

INLINE void fetch_ahead(Weight weight, int n, int k) { fetch_next_tile(weight, n, k, 8); }

INLINE Line load_line(Weight weight, int n, int k) { return LEVELS_OF(n) + k; }

INLINE float16 decode_line(Line line, int step, Table table) {
  return convert_float16(vload16(step, line));
}
#else
#define STEPS 2
#define SHARING_STEPS STEPS
#define PLACE(piece, step, part) (16 * (piece) + 8 * (step) + PIECE * (part))
#define NEXT_STEP(levels) (levels).zwxy

INLINE uint4 load_levels(Weight weight, int n, uint piece) {
  return ((global const uint4*)LEVELS_OF(n))[piece];
}

// AMD's compiler takes twice the instructions to convert a char4.
INLINE float4 signed_bytes(uint word) {
  return convert_float4(as_int4((uint4)word << (uint4)(24, 16, 8, 0)) >> 24);
}

INLINE float8 decode_step(uint4 levels, Table table, uint low_halves) {
  return (float8)(signed_bytes(levels.x), signed_bytes(levels.y));
}
#endif
