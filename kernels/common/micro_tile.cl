// The cpu schedule's matmul micro-kernel: 6 rows by two vectors of 8, held in 12 registers.
#include "common/types.cl"

enum { TILE_ROWS = 6, TILE_COLUMNS = 16 };

// With AVX-512 a row of the tile is one register. LLVM halves such vectors in any function that
// does not ask for them.
#if defined(__AVX512F__) && FLOATING && SCALAR_BITS == 32 && LANES == 8
#define WIDE_ROWS 1
#define MULTIPLIER NOINLINE __attribute__((min_vector_width(512)))

// Rows are aligned only as vectors of 8 are.
typedef float16 __attribute__((aligned(32))) Row;
#define ROW(pointer) (*(local Row*)(pointer))
#else
#define WIDE_ROWS 0
#define MULTIPLIER NOINLINE
#endif

// sums[row][half] += a[k * a_step + row * a_row_step] * b[k * b_step + half], over k. Everything
// but the pointers and the depth should be a constant at the call.
INLINE void multiply_tile(vec sums[TILE_ROWS][2], int rows, local const scalar* a, int a_step,
                          int a_row_step, local const vec* b, int b_step, int depth) {
#if WIDE_ROWS
  // Six sums would wait for each other, so the odd steps have six more.
  float16 even[TILE_ROWS], odd[TILE_ROWS];
  UNROLL for (int row = 0; row < TILE_ROWS; ++row) {
    if (row < rows) even[row] = (float16)(sums[row][0], sums[row][1]), odd[row] = 0;
  }
  for (; depth >= 2; depth -= 2, a += 2 * a_step, b += 2 * b_step) {
    float16 first = ROW(b), second = ROW(b + b_step);
    UNROLL for (int row = 0; row < TILE_ROWS; ++row) {
      if (row < rows) {
        even[row] += a[row * a_row_step] * first;
        odd[row] += a[row * a_row_step + a_step] * second;
      }
    }
  }
  UNROLL for (int row = 0; row < TILE_ROWS; ++row) {
    if (row < rows) {
      float16 sum = even[row] + odd[row];
      sums[row][0] = sum.lo, sums[row][1] = sum.hi;
    }
  }
#endif
  _Pragma("unroll 4") for (int k = 0; k < depth; ++k, a += a_step, b += b_step) {
    vec left = b[0], right = b[1];
    UNROLL for (int row = 0; row < TILE_ROWS; ++row) {
      if (row < rows) {
        vec x = a[row * a_row_step];
        sums[row][0] += x * left;
        sums[row][1] += x * right;
      }
    }
  }
}
