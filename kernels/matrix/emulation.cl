// A matrix instruction in plain OpenCL C, so that a CPU driver can run any recipe's indexing. The
// lanes put their fragments where the instruction's manual says that they belong, and each then
// computes the sums that the manual gives it. All of a work-group must call these together.
#include "matrix/unit.cl"

// Barriers must not be unrolled, for PoCL's sake.
#define EACH_UNIT(i, count) _Pragma("nounroll") for (int i = 0; i < (count); ++i)
#define COLLECTIVE TOGETHER

// The recipe's account of its instruction D += A B. A lane's element i of A lies at (row, k), of B
// at (column, k), and of D at (row, column); the counts of them are A_COUNT, B_COUNT and D_COUNT.
INLINE uint2 place_in_a(uint lane, uint i);
INLINE uint2 place_in_b(uint lane, uint i);
INLINE uint2 place_in_d(uint lane, uint i);

#define HALF_DECODE JOIN(OF_HALF_TYPE(f16, bf16), _decode)

INLINE void publish(local float* matrix, uint lane, uint8 fragment, int count, bool is_a) {
  ushort16 bits = as_ushort16(fragment);
  UNROLL for (int i = 0; i < count; ++i) {
    uint2 at = is_a ? place_in_a(lane, i) : place_in_b(lane, i);
    matrix[16 * at.x + at.y] = HALF_DECODE(ONE, (ushort)bits[i]);
  }
}

TOGETHER float8 emulate_counts(Wave wave, uint8 a, int a_count, uint8 b, int b_count, float8 d,
                               int d_count) {
  local float* left = wave.shared;
#ifdef RECIPE_xmx8
  left -= wave.column % 2 * 32 * WAVE;  // two waves share their A; see xmx.cl
#endif
  local float* right = wave.shared + 16 * WAVE;
  barrier(CLK_LOCAL_MEM_FENCE);
  publish(left, wave.lane, a, a_count, true);
  publish(right, wave.lane, b, b_count, false);
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < d_count; ++i) {
    uint2 at = place_in_d(wave.lane, i);
    float16 terms = ((local float16*)left)[at.x] * ((local float16*)right)[at.y];
    float4 sums = (terms.s0123 + terms.s4567) + (terms.s89ab + terms.scdef);
    d[i] += (sums.x + sums.y) + (sums.z + sums.w);
  }
  return d;
}
#define emulate(wave, a, b, d) emulate_counts(wave, a, A_COUNT, b, B_COUNT, d, D_COUNT)

TOGETHER uint swap(Wave wave, uint x, uint bit) {
  local uint* words = (local uint*)wave.shared;
  barrier(CLK_LOCAL_MEM_FENCE);
  words[wave.lane] = x;
  barrier(CLK_LOCAL_MEM_FENCE);
  return words[wave.lane ^ bit];
}
