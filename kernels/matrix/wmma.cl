// AMD's WMMA, in waves of 32. Lane l gives row l % 16 of A and column l % 16 of B, and gets part of
// that column of D. On gfx11 both half-waves give all 16 k, and on gfx12 each gives eight.
#include "matrix/unit.cl"

typedef float8 Sums;
#define RUNS_TOGETHER 2
enum { LANE_COLUMNS = 1, LANE_RUNS = 2, SHARERS = 16 };

INLINE uint lane_column(uint lane, uint column) { return lane % 16; }

#if !EMULATED
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
INLINE uint swap(Wave wave, uint x, uint bit) {
  return __builtin_amdgcn_permlanex16(x, x, 0x76543210u, 0xfedcba98u, false, false);
}
#endif

#ifdef RECIPE_wmma11
typedef uint8 Left, Right;

INLINE uint run_row(uint lane, uint run) { return 8 * run + lane / 16 * 4; }

INLINE uint8 load_row(local const staged* tile, uint rows, uint row) {
  return (uint8)(STAGED(uint4, tile, rows, row, 0), STAGED(uint4, tile, rows, row, 8));
}

// The half-waves get alternate rows of D, so A's are given in the order that makes runs of them.
INLINE Left load_left(local const staged* tile, uint rows, uint lane) {
  return load_row(tile, rows, (lane & 8) + lane % 2 * 4 + lane % 8 / 2);
}

INLINE Right load_right(local const staged* tile, uint columns, uint lane) {
  return load_row(tile, columns, lane % 16);
}

COLLECTIVE Right right_from(Wave wave, const Sums* sums) {
  uint4 own = (uint4)(pack(sums[0].lo), pack(sums[0].hi)), other = 0;
  EACH_UNIT(i, 4) other[i] = swap(wave, own[i], 16);
  uint4 low = wave.lane < 16 ? own : other, high = wave.lane < 16 ? other : own;
  return (uint8)(low.lo, high.lo, low.hi, high.hi);
}

#if EMULATED
enum { A_COUNT = 16, B_COUNT = 16, D_COUNT = 8 };
// Each half-wave multiplies its own copy.
INLINE uint2 place_in_a(uint lane, uint i) { return (uint2)(lane, i); }
INLINE uint2 place_in_b(uint lane, uint i) { return (uint2)(lane, i); }
INLINE uint2 place_in_d(uint lane, uint i) {
  return (uint2)((lane & 16) + 2 * i + lane / 16, lane);
}
#define INSTRUCTION(wave, a, b, d) emulate(wave, a, b, d)
#else
#define INSTRUCTION(wave, a, b, d)                                                        \
  OF_HALF_TYPE(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), d), \
               __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(a), as_short16(b), d))
#endif

#else
typedef uint4 Left, Right;

INLINE uint run_row(uint lane, uint run) { return lane / 16 * 8 + 4 * run; }

INLINE Left load_left(local const staged* tile, uint rows, uint lane) {
  return STAGED(uint4, tile, rows, lane % 16, lane / 16 * 8);
}
#define load_right load_left

INLINE Right right_from(Wave wave, const Sums* sums) {
  return (uint4)(pack(sums[0].lo), pack(sums[0].hi));
}

#if EMULATED
enum { A_COUNT = 8, B_COUNT = 8, D_COUNT = 8 };
INLINE uint2 place_in_a(uint lane, uint i) {
  return (uint2)(lane % 16, i / 4 * 8 + lane / 16 * 4 + i % 4);
}
INLINE uint2 place_in_b(uint lane, uint i) { return place_in_a(lane, i); }
INLINE uint2 place_in_d(uint lane, uint i) { return (uint2)(lane / 16 * 8 + i, lane % 16); }
#define INSTRUCTION(wave, a, b, d) emulate(wave, (uint8)(a, a), (uint8)(b, b), d)
#else
#define INSTRUCTION(wave, a, b, d)                                                            \
  OF_HALF_TYPE(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(a), as_half8(b), d), \
               __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(a), as_short8(b), d))
#endif
#endif

COLLECTIVE void multiply_unit(Wave wave, Sums* sums, Left left, Right right) {
  sums[0] = INSTRUCTION(wave, left, right, sums[0]);
}
