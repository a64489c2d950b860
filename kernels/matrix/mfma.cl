// AMD's matrix cores (MFMA), in wavefronts of 64. Lane l gives four k of row l % 16 of A and of
// column l % 16 of B, and gets four rows of that column of D.
#include "matrix/unit.cl"

typedef float4 Sums;
#define RUNS_TOGETHER 1
enum { LANE_COLUMNS = 1, LANE_RUNS = 1, SHARERS = 48 };
typedef uint2 Left, Right;

INLINE uint run_row(uint lane, uint run) { return lane / 16 * 4; }
INLINE uint lane_column(uint lane, uint column) { return lane % 16; }

INLINE Left load_left(local const staged* tile, uint rows, uint lane) {
  return STAGED(uint2, tile, rows, lane % 16, lane / 16 * 4);
}
#define load_right load_left

INLINE Right right_from(Wave wave, const Sums* sums) { return pack(sums[0]); }

#if EMULATED
enum { A_COUNT = 4, B_COUNT = 4, D_COUNT = 4 };
INLINE uint2 place_in_a(uint lane, uint i) { return (uint2)(lane % 16, lane / 16 * 4 + i); }
INLINE uint2 place_in_b(uint lane, uint i) { return place_in_a(lane, i); }
INLINE uint2 place_in_d(uint lane, uint i) { return (uint2)(lane / 16 * 4 + i, lane % 16); }
#define INSTRUCTION(wave, a, b, d) \
  emulate(wave, (uint8)(a, a, a, a), (uint8)(b, b, b, b), (float8)(d, d)).lo
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
INLINE uint swap(Wave wave, uint x, uint bit) {
  return __builtin_amdgcn_ds_bpermute(4 * (wave.lane ^ bit), x);
}

#ifdef __gfx908__  // whose instruction for bfloat16 is half as deep
#define EIGHT_DEEP(a, b, d) \
  __builtin_amdgcn_mfma_f32_16x16x8bf16(as_short2(a), as_short2(b), d, 0, 0, 0)
#define OF_BFLOAT16(a, b, d) EIGHT_DEEP(a.y, b.y, EIGHT_DEEP(a.x, b.x, d))
#else
#define OF_BFLOAT16(a, b, d) \
  __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(as_short4(a), as_short4(b), d, 0, 0, 0)
#endif
// The MI200's instruction for float16 takes numbers below 2^-14 for zero, as many gradients are.
// That for float32 is exact, at a quarter of the rate. Each lane gives it one k.
#ifdef __gfx90a__
INLINE float4 of_float16(half4 a, half4 b, float4 d) {
  EACH(i, 4) d = __builtin_amdgcn_mfma_f32_16x16x4f32(a[i], b[i], d, 0, 0, 0);
  return d;
}
#else
#define of_float16(a, b, d) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, d, 0, 0, 0)
#endif
#define INSTRUCTION(wave, a, b, d) \
  OF_HALF_TYPE(of_float16(as_half4(a), as_half4(b), d), OF_BFLOAT16(a, b, d))
#endif

COLLECTIVE void multiply_unit(Wave wave, Sums* sums, Left left, Right right) {
  sums[0] = INSTRUCTION(wave, left, right, sums[0]);
}
