// Signed bytes, column after column, with a scale for each column. The depth is a multiple of 16.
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
typedef struct {
  global const char* first;
  int last, unused;
} Line;

#define PLACE(step, lane) (16 * (step) + (lane))
#define BY_QUARTER s0000111122223333

INLINE Line load_line(Weight weight, int n, int k) {
  Line line;
  line.first = LEVELS_OF(n) + k, line.last = weight.depth - 16 - k;
  return line;
}

INLINE float16 decode_line(Line line, int step, Table table) {
  return convert_float16(vload16(0, line.first + min(16 * step, line.last)));
}
#else
#define STEPS 2
#define SHARING_STEPS STEPS
#define PLACE(piece, step, part) (16 * (piece) + 8 * (step) + PIECE * (part))
#define NEXT_STEP(levels) (levels).zwxy

INLINE uint4 load_levels(Weight weight, int n, uint piece) {
  return ((global const uint4*)LEVELS_OF(n))[piece];
}

INLINE float8 decode_step(uint4 levels, Table table, uint low_halves) {
  return (float8)(convert_float4(as_char4(levels.x)), convert_float4(as_char4(levels.y)));
}
#endif
