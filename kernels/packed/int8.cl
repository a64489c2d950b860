// Signed bytes, column after column, with a scale for each column.
#define HAS_TABLE 0
#define HAS_ZEROS 0
enum { SCALES_COLUMNS = 1, HAS_WHOLE_TILES = 0 };
#include "packed/weight.cl"

INLINE global const char* levels_of(Weight weight, int n) {
  return (global const char*)weight.levels + (long)n * weight.depth;
}

INLINE Scales load_scales(Weight weight, int n, int k) {
  Scales scales;
  scales.factors = 1, scales.zeros = 0;
  return scales;
}

#if CPU_SCHEDULE
typedef global const char* Line;

INLINE int place_of(int step, int lane) { return 16 * step + lane; }
INLINE float unit_of(int step) { return 1; }
INLINE float16 by_quarter(float4 x) { return x.s0000111122223333; }

INLINE void fetch_ahead(Weight weight, int n, int k) { fetch_next_tile(weight, n, k, 8); }

INLINE Line load_line(Weight weight, int n, int k) { return levels_of(weight, n) + k; }

INLINE float16 decode_line(Line line, int step, Table table) {
  return convert_float16(vload16(step, line));
}
#else
#include "common/piece.cl"

enum { STEPS = 2, SHARING_STEPS = STEPS };

INLINE uint place_of(uint piece, uint step, int part) {
  return 16 * piece + 8 * step + PIECE * part;
}
INLINE uint4 next_step(uint4 levels) { return levels.zwxy; }

INLINE uint4 load_levels(Weight weight, int n, uint piece) {
  return ((global const uint4*)levels_of(weight, n))[piece];
}

// AMD's compiler takes twice the instructions to convert a char4.
INLINE float4 signed_bytes(uint word) {
  return convert_float4(as_int4((uint4)word << (uint4)(24, 16, 8, 0)) >> 24);
}

INLINE float8 decode_step(uint4 levels, Table table, uint low_halves) {
  return (float8)(signed_bytes(levels.x), signed_bytes(levels.y));
}
#endif
