// NVIDIA's tensor cores: mma.sync m16n8k16, in warps of 32. It computes the unit's transpose, in
// two halves: its A is our right fragment, of which lane l gives the columns l / 4 and l / 4 + 8. A
// lane's four k are not neighbours for the instruction, which does not matter as they are the same
// in A and B.
#include "matrix/unit.cl"

typedef float4 Sums;
#define RUNS_TOGETHER 1
enum { LANE_COLUMNS = 2, LANE_RUNS = 1, SHARERS = 3 };
typedef uint4 Left, Right;

INLINE uint run_row(uint lane, uint run) { return lane % 4 * 4; }
INLINE uint lane_column(uint lane, uint column) { return lane / 4 + 8 * column; }

// A lane gets two neighbouring rows from each half, which this order joins into a run.
INLINE Left load_left(local const staged* tile, uint rows, uint lane) {
  uint row = lane / 8 * 4 + lane / 4 % 2, k = lane % 4 * 4;
  return (uint4)(STAGED(uint2, tile, rows, row, k), STAGED(uint2, tile, rows, row + 2, k));
}

INLINE Right load_right(local const staged* tile, uint columns, uint lane) {
  uint column = lane / 4, k = lane % 4 * 4;
  return (uint4)(STAGED(uint2, tile, columns, column, k),
                 STAGED(uint2, tile, columns, column + 8, k))
      .xzyw;
}

INLINE Right right_from(Wave wave, const Sums* sums) {
  return (uint4)(pack(sums[0]), pack(sums[1])).xzyw;
}

#if EMULATED
enum { A_COUNT = 8, B_COUNT = 4, D_COUNT = 4 };
INLINE uint2 place_in_a(uint lane, uint i) {
  return (uint2)(lane / 4 + i / 2 % 2 * 8, lane % 4 * 2 + i % 2 + i / 4 * 8);
}
INLINE uint2 place_in_b(uint lane, uint i) {
  return (uint2)(lane / 4, lane % 4 * 2 + i % 2 + i / 2 * 8);
}
INLINE uint2 place_in_d(uint lane, uint i) {
  return (uint2)(lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2);
}

TOGETHER float4 instruction(Wave wave, uint4 a, uint2 b, float4 d) {
  return emulate(wave, (uint8)(a, a), (uint8)(b, b, b, b), (float8)(d, d)).lo;
}
#else
INLINE uint swap(Wave wave, uint x, uint bit) {
  __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(x) : "r"(bit));
  return x;
}

INLINE float4 instruction(Wave wave, uint4 a, uint2 b, float4 d) {
  float d0 = d.x, d1 = d.y, d2 = d.z, d3 = d.w;
  __asm__ volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32." OF_HALF_TYPE(
          "f16.f16",
          "bf16.bf16") ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (float4)(d0, d1, d2, d3);
}
#endif

COLLECTIVE void multiply_unit(Wave wave, Sums* sums, Left left, Right right) {
  float4 low = (float4)(sums[0].lo, sums[1].lo), high = (float4)(sums[0].hi, sums[1].hi);
  EACH_UNIT(i, 2) {
    float4 done = instruction(wave, right, i ? left.hi : left.lo, low);
    low = high, high = done;
  }
  sums[0] = (float4)(low.lo, high.lo), sums[1] = (float4)(low.hi, high.hi);
}
