// The cpu schedule's innermost product: 6 rows by two vectors of 8, held in 12 registers.
#include "common/types.cl"

#define TILE_ROWS 6
#define TILE_COLUMNS 16

// sums[row][half] += a[k * a_step + row * a_row_step] * b[k * b_step + half], over k. Everything
// but the pointers and the depth should be a constant at the call.
INLINE void multiply_tile(vec sums[TILE_ROWS][2], int rows, local const scalar* a, int a_step,
                          int a_row_step, local const vec* b, int b_step, int depth) {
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
