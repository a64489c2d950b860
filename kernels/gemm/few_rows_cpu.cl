// Matmuls with one or a few rows (GEMV), which read b once and are bound by memory. Each axis has a
// single dimension. A work-item computes one tile.
//
// The host defines:
//   ROWS           the rows of a tile
//   COLUMNS, RUN   its columns in dot_rows, and the most in add_rows_of_b
#include "common/team.cl"
#include "gemm/problem.cl"

// The offset of a row of a, or a column of b. Those past the last repeat it, and are not stored.
INLINE long line_at(const GemmOperand* operand, const GemmAxis* axis, int index) {
  return (long)min(index, axis->size - 1) * operand->outer[0].x;
}

// For b contiguous along k: each result is a dot product.
ENTRY dot_rows(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
               IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
               scalar beta) {
  Tile tile = tile_of(&problem, get_global_id(0));
  a += problem.a.base + tile.batch * problem.a.batch_stride;
  b += problem.b.base + tile.batch * problem.b.batch_stride;
  const Result result = result_of(&problem, tile.batch, out, addend, other, kept, alpha, beta);
  global const BITS(T) * rows[ROWS];
  EACH(i, ROWS) rows[i] = a + line_at(&problem.a, &problem.m, tile.m + i);
  global const BITS(T) * columns[COLUMNS];
  EACH(j, COLUMNS) columns[j] = b + line_at(&problem.b, &problem.n, tile.n + j);
  int length = problem.k.size, a_step = problem.a.depth[0].x;
  vec sums[ROWS][COLUMNS];
  UNROLL for (int i = 0; i < ROWS * COLUMNS; ++i) sums[i / COLUMNS][i % COLUMNS] = 0;
  for (long k = 0; k < length;) {
    // Rounding errors grow with the terms that are added in a row, so a long sum goes in blocks.
    long end = min(k + 1024 * LANES, (long)length);
    vec block[ROWS][COLUMNS];
    UNROLL for (int i = 0; i < ROWS * COLUMNS; ++i) block[i / COLUMNS][i % COLUMNS] = 0;
    // Whole vectors have a loop of their own, as READ's calls would push the sums out of registers.
    for (; a_step == 1 && k + LANES <= end; k += LANES) {
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        vec right = LOAD(T, columns[j] + k);
        UNROLL for (int i = 0; i < ROWS; ++i) block[i][j] += LOAD(T, rows[i] + k) * right;
      }
    }
    for (; k < end; k += LANES) {
      vec left[ROWS];
      UNROLL for (int i = 0; i < ROWS; ++i) {
        left[i] = only_first(length - k, READ(T, rows[i] + k * a_step, a_step, length - k));
      }
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        vec right = only_first(length - k, READ(T, columns[j] + k, 1, length - k));
        UNROLL for (int i = 0; i < ROWS; ++i) block[i][j] += left[i] * right;
      }
    }
    UNROLL for (int i = 0; i < ROWS * COLUMNS; ++i) {
      sums[i / COLUMNS][i % COLUMNS] += block[i / COLUMNS][i % COLUMNS];
    }
  }
  // The rows move up, so that no index is computed.
  _Pragma("nounroll") for (int i = 0; i < ROWS && tile.m + i < problem.m.size; ++i) {
    vec totals = 0;
    UNROLL for (int j = 0; j < COLUMNS; ++j) {
      totals = TO_MASK(IOTA == j) ? (vec)lane_sum(sums[0][j]) : totals;
      UNROLL for (int later = 1; later < ROWS; ++later) sums[later - 1][j] = sums[later][j];
    }
    store_row(&problem, result, tile.m + i, columns_at(&problem, tile.n, COLUMNS), totals);
  }
}

// For b contiguous along n: each row of b is scaled and added, over one split of k.
ENTRY add_rows_of_b(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                    IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                    scalar beta) {
  Tile tile = tile_of(&problem, get_global_id(0));
  a += problem.a.base + tile.batch * problem.a.batch_stride;
  b += problem.b.base + tile.batch * problem.b.batch_stride + tile.n;
  const Result result = result_of(&problem, tile.batch, out, addend, other, kept, alpha, beta);
  global const BITS(T) * rows[ROWS];
  EACH(i, ROWS) rows[i] = a + line_at(&problem.a, &problem.m, tile.m + i);
  int count = min(RUN, problem.n.size - tile.n), b_step = problem.b.depth[0].x;
  vec sums[RUN / LANES][ROWS];
  for (int n = 0; n < RUN && n < count; n += LANES) {
    UNROLL for (int i = 0; i < ROWS; ++i) sums[n / LANES][i] = 0;
  }
  // Four rows of b at a time keep that many loads in flight.
  for (int k = tile.k; k < tile.k_end; k += 4) {
    scalar left[4][ROWS];
    UNROLL for (int step = 0; step < 4; ++step) {
      int at = min(k + step, tile.k_end - 1) * problem.a.depth[0].x;
      UNROLL for (int i = 0; i < ROWS; ++i) left[step][i] =
          k + step < tile.k_end ? GET(T, rows[i] + at) : 0;
    }
    for (int n = 0; n < RUN && n < count; n += LANES) {
      vec right[4];
      UNROLL for (int step = 0; step < 4; ++step) {
        right[step] =
            k + step < tile.k_end ? READ(T, b + (k + step) * b_step + n, 1, count - n) : (vec)0;
      }
      UNROLL for (int i = 0; i < ROWS; ++i) {
        sums[n / LANES][i] += left[0][i] * right[0] + left[1][i] * right[1] +
                              left[2][i] * right[2] + left[3][i] * right[3];
      }
    }
  }
  for (int n = 0; n < RUN && n < count; n += LANES) {
    UNROLL for (int i = 0; i < ROWS; ++i) {
      if (tile.m + i < problem.m.size)
        deliver(&problem, result, partials, tile, tile.m + i, tile.n + n, sums[n / LANES][i]);
    }
  }
}
