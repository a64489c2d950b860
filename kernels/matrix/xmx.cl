// Intel's XMX, in sub-groups of 8 or 16. A lane gives a column of B and gets that column of D,
// while each of A's eight rows is spread over the lanes. A unit takes two instructions.
//
// Under the recipe xmx8, sub-groups work in pairs, which halves what they read of A: an even one
// gives its first four rows, and the next one the others. The two must lie in one row of waves.
#include "matrix/unit.cl"

typedef float8 Sums;
#define RUNS_TOGETHER 2
enum { LANE_COLUMNS = 1, LANE_RUNS = 4, SHARERS = 0 };
typedef uint8 Right;

#ifdef RECIPE_xmx8
typedef uint Word;
typedef uint4 Given;
typedef uint8 Left;
enum { GIVEN_ROWS = 4 };
#elif WAVE == 8
typedef uint Word;
typedef uint8 Given;
typedef uint16 Left;
enum { GIVEN_ROWS = 8 };
#else
typedef ushort Word;
typedef ushort8 Given;
typedef ushort16 Left;
enum { GIVEN_ROWS = 8 };
#endif

INLINE uint run_row(uint lane, uint run) { return 4 * run; }
INLINE uint lane_column(uint lane, uint column) { return lane; }

#if EMULATED
enum { A_COUNT = (GIVEN_ROWS * 16 / WAVE), B_COUNT = 16, D_COUNT = 8 };
#define FIRST_GIVEN_ROW (GIVEN_ROWS == 4 ? get_local_id(0) / 8 % 2 * 4 : 0)
INLINE uint2 place_in_a(uint lane, uint i) {
  return WAVE == 8 ? (uint2)(FIRST_GIVEN_ROW + i / 2, 2 * lane + i % 2) : (uint2)(i, lane);
}
INLINE uint2 place_in_b(uint lane, uint i) { return (uint2)(lane, i); }
INLINE uint2 place_in_d(uint lane, uint i) { return (uint2)(i, lane); }

INLINE Given read_block(local const Word* from, uint lane) {
  Given rows = 0;
  UNROLL for (int i = 0; i < GIVEN_ROWS; ++i) rows[i] = from[i * WAVE + lane];
  return rows;
}
#ifdef RECIPE_xmx8_unpaired
#define INSTRUCTION(wave, a, b, d) emulate(wave, a, b, d)
#else
#define INSTRUCTION(wave, a, b, d) emulate(wave, as_uint4(a).s01230123, b, d)
#endif
#else
// With another size of sub-group, the program would build and compute nothing.
#define MATRIX_ENTRY __attribute__((intel_reqd_sub_group_size(WAVE))) ENTRY
#define WAVE_ID get_sub_group_id()
#define LANE_ID (get_sub_group_local_id() % WAVE)
#define swap(wave, x, bit) intel_sub_group_shuffle_xor(x, bit)
#ifdef RECIPE_xmx8
#define FIRST_GIVEN_ROW (WAVE_ID % 2 * 4)
#define read_block(from, lane) intel_sub_group_block_read4(from)
#define INSTRUCTION(wave, a, b, d)                           \
  OF_HALF_TYPE(intel_sub_group_f16_f16_split_matrix_mad_k16, \
               intel_sub_group_bf16_bf16_split_matrix_mad_k16)(as_int4(a), as_int8(b), d)
#else
#define FIRST_GIVEN_ROW 0
#if WAVE == 8
#define read_block(from, lane) intel_sub_group_block_read8(from)
#define AS_SIGNED as_int8
#else
#define read_block(from, lane) intel_sub_group_block_read_us8(from)
#define AS_SIGNED as_short8
#endif
#define INSTRUCTION(wave, a, b, d)                                                               \
  OF_HALF_TYPE(intel_sub_group_f16_f16_matrix_mad_k16, intel_sub_group_bf16_bf16_matrix_mad_k16) \
  (AS_SIGNED(a), as_int8(b), d)
#endif
#endif

INLINE Left load_left(local const staged* tile, uint rows, uint lane) {
  tile += FIRST_GIVEN_ROW * CHUNK;
  return (Left)(read_block(&STAGED(Word, tile, rows, 0, 0), lane),
                read_block(&STAGED(Word, tile, rows, 8, 0), lane));
}

INLINE Right load_right(local const staged* tile, uint columns, uint lane) {
  return STAGED(uint8, tile, columns, lane, 0);
}

INLINE Right right_from(Wave wave, const Sums* sums) {
  return (uint8)(pack(sums[0].lo), pack(sums[0].hi), pack(sums[1].lo), pack(sums[1].hi));
}

COLLECTIVE void multiply_unit(Wave wave, Sums* sums, Left left, Right right) {
  EACH_UNIT(i, 2) {
    Given rows = i ? left.hi : left.lo;
    sums[i] = INSTRUCTION(wave, rows, right, sums[i]);
  }
}
