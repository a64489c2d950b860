// Products with one or a few ROWS, which read b once and are bound by memory. Each axis has a
// single dimension.
#include "common/team.cl"
#include "gemm/problem.cl"

// Row i of a; rows past the last repeat it, and are not stored.
#define A_ROW(i) (a + (long)min(tile.m + (i), problem.m.size - 1) * problem.a.outer[0].x)

#define OPEN_OPERANDS                                                   \
  a += a_offset + problem.a.base + tile.batch * problem.a.batch_stride; \
  b += b_offset + problem.b.base + tile.batch * problem.b.batch_stride; \
  OPEN_RESULT(tile.batch)

#ifdef KERNEL_dot_rows
// For b contiguous along k: a work-item computes the dot products of COLUMNS columns.
#define B_COLUMN(j) (b + (long)min(tile.n + (j), problem.n.size - 1) * problem.b.outer[0].x)

ENTRY dot_rows(PARAMETERS) {
  Tile tile = tile_of(&problem, get_global_id(0));
  OPEN_OPERANDS;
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
        vec right = LOAD(T, B_COLUMN(j) + k);
        UNROLL for (int i = 0; i < ROWS; ++i) block[i][j] += LOAD(T, A_ROW(i) + k) * right;
      }
    }
    for (; k < end; k += LANES) {
      vec left[ROWS];
      UNROLL for (int i = 0; i < ROWS; ++i) {
        left[i] = only_first(length - k, READ(T, A_ROW(i) + k * a_step, a_step, length - k));
      }
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        vec right = only_first(length - k, READ(T, B_COLUMN(j) + k, 1, length - k));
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
    Columns columns = columns_at(&problem, tile.n, COLUMNS);
    store_row(&problem, RESULTS, tile.m + i, columns, totals, alpha, beta);
  }
}
#endif

#ifdef KERNEL_add_rows_of_b
// For b contiguous along n: a work-item sums a run of up to RUN columns over one split of k.
ENTRY add_rows_of_b(PARAMETERS) {
  Tile tile = tile_of(&problem, get_global_id(0));
  OPEN_OPERANDS;
  int count = min(RUN, problem.n.size - tile.n), b_step = problem.b.depth[0].x;
  b += tile.n;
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
          k + step < tile.k_end ? GET(T, A_ROW(i) + at) : 0;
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
      if (tile.m + i >= problem.m.size) continue;
      if (partials) {
        long at = partials_offset + partial_at(&problem, tile.slice, tile.m + i, tile.n + n);
        STORE(MATH, partials + at, sums[n / LANES][i]);
      } else {
        Columns columns = columns_at(&problem, tile.n + n, LANES);
        store_row(&problem, RESULTS, tile.m + i, columns, sums[n / LANES][i], alpha, beta);
      }
    }
  }
}
#endif
