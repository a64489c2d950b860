// The recipes that need no tensor cores: each of 16 lanes computes a 4 by 4 square of the unit.
// The portable one multiplies numbers, and dot2 pairs of float16 in one of AMD's instructions.
#include "matrix/unit.cl"

typedef vec Sums;
#define RUNS_TOGETHER 1
enum { LANE_COLUMNS = 4, LANE_RUNS = 1 };

INLINE uint run_row(uint lane, uint run) { return lane % 4 * 4; }
INLINE uint lane_column(uint lane, uint column) { return lane / 4 * 4 + column; }

#if CHUNK == 1
typedef vec Left;
INLINE vec add_products(vec sums, vec left, scalar right) { return sums + left * right; }
#else
typedef uint4 Left;
#if EMULATED
INLINE vec add_products(vec sums, uint4 left, uint right) {
  vec pair = f16_widen4(as_ushort4((uint2)right));
  sums += f16_widen4(as_ushort8(left).even) * pair.x;
  return sums + f16_widen4(as_ushort8(left).odd) * pair.y;
}
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
INLINE vec add_products(vec sums, uint4 left, uint right) {
#define DOT(row) __builtin_amdgcn_fdot2(as_half2(left.row), as_half2(right), sums.row, false)
  return (vec)(DOT(x), DOT(y), DOT(z), DOT(w));
}
#endif
#endif
typedef Left Right;

// Mesa folds a constant into a load only if it is the last thing added, so these come first.
#define LEFT_START(lane) (run_row(lane, 0) * CHUNK)
#define RIGHT_START(lane) (lane_column(lane, 0) * CHUNK)

INLINE Left load_left(local const staged* tile, uint rows, uint lane) {
  return *(local const Left*)tile;
}
#define load_right load_left

INLINE void multiply_unit(Wave wave, Sums* sums, Left left, Right right) {
  sums[0] = add_products(sums[0], left, right.x);
  sums[1] = add_products(sums[1], left, right.y);
  sums[2] = add_products(sums[2], left, right.z);
  sums[3] = add_products(sums[3], left, right.w);
}
