// The tiled matmul, with or without tensor cores (matrix/unit.cl). A work-group computes one tile
// of the result, and a work-item keeps a share of its sums in registers. The primitive's rows are
// n, so that a lane's runs lie along the result's rows. Slices of k pass through local memory, and
// the next one is fetched into registers while the current one is multiplied.
//
// The slices end where k does. Only the first can then be ragged, and the loop needs no masks.
//
// The host defines:
//   TILE_M, TILE_N, TILE_K         the size of a tile, and the depth of a slice
//   BUFFERS                        the slices that local memory holds: 2 saves a barrier
//   A_ALONG_DEPTH, B_ALONG_DEPTH   whether an operand's loads run along k
//   A_WIDTH, B_WIDTH               its elements in one load
//   A_PACE, B_PACE                 how far apart they lie, or 0 if the load is aligned
//   A_BOUNDS, B_BOUNDS             whether it is an image; see operands.cl
//   RESULT_IN_RUNS                 whether each run of four results is an aligned vector
//   MOMENTS                        whether a work-group can take its tile's; see moments.cl
#include "gemm/operands.cl"
#include "matrix/tile.cl"
#if MOMENTS
#include "gemm/moments.cl"
#endif

enum {
  ROW_UNITS = TILE_N / 16 / ROW_WAVES,
  A_LOADS = LOADS(TILE_M, TILE_K, A_WIDTH, A_ALONG_DEPTH),
  B_LOADS = LOADS(TILE_N, TILE_K, B_WIDTH, B_ALONG_DEPTH),
  A_SIZE = STAGED_SIZE(TILE_M, TILE_K),
  PLANE_SIZE = A_SIZE + STAGED_SIZE(TILE_N, TILE_K),
  BUFFER_SIZE = PLANES == 2 ? 2 * PLANE_SIZE : PLANE_SIZE,
  BAND = 8,
};

// Work-groups that run together should share their operands in the cache. So they go through the
// tiles in bands of a few rows, and not down whole columns.
INLINE Tile banded_tile_of(const Gemm* problem, uint group) {
  Tile tile = tile_of(problem, group);
  uint rows = problem->tiles_m.size, columns = problem->tiles_n.size;
  uint index = tile.m / TILE_M + tile.n / TILE_N * rows, band = index / BAND;
  peel(&band, problem->tiles_n);
  uint within = index - band * BAND * columns, height = min(rows - band * BAND, (uint)BAND);
  tile.m = (band * BAND + within % height) * TILE_M, tile.n = within / height * TILE_N;
  return tile;
}

// Of two planes' four products, that of the remainders is too small to matter.
COLLECTIVE void multiply_slice(Wave wave, Sums* sums, local const staged* a) {
  local const staged* b = a + A_SIZE;
  if (PLANES == 2) {
    multiply_staged(wave, sums, ROW_UNITS, b + PLANE_SIZE, a, TILE_K);
    multiply_staged(wave, sums, ROW_UNITS, b, a + PLANE_SIZE, TILE_K);
  }
  multiply_staged(wave, sums, ROW_UNITS, b, a, TILE_K);
}

#if defined(ON_MESA) && defined(EPILOGUE)
// Mesa unrolls no loop as long as an epilogue may be, so each turn picks its sums by comparing.
INLINE void store_tile(const Gemm* problem, Tile tile, Wave wave, Sums* sums, Result to) {
  for (int turn = 0; turn < ROW_UNITS * LANE_RUNS * OWN_COLUMNS; ++turn) {
    vec sum = 0;
    EACH_OWN_COLUMN(i)
      EACH_RUN(run, ROW_UNITS) sum = turn == run * OWN_COLUMNS + i ? get_run(sums, run, i) : sum;
    int m = tile.m + column_of(wave, turn % OWN_COLUMNS);
    Columns columns = columns_at(problem, tile.n + row_of(wave, turn / OWN_COLUMNS), LANES);
    if (columns.count > 0 && m < problem->m.size) store_row(problem, to, m, columns, sum);
  }
}
#elif RESULT_IN_RUNS
// Each run is an aligned vector of the result, and of the addend unless that is constant along it.
INLINE void store_tile(const Gemm* problem, Tile tile, Wave wave, Sums* sums, Result to) {
  // A few columns at a time, whose addends load together.
  enum { BATCH = OWN_COLUMNS < 4 ? OWN_COLUMNS : 4 };
  UNROLL for (int first = 0; first < OWN_COLUMNS; first += BATCH) {
    uint2 rows[BATCH];
    EACH(i, BATCH) {
      int m = min(tile.m + (int)column_of(wave, first + i), problem->m.size - 1);
      rows[i] = as_uint2(place_of(&problem->m, problem->result_m, m).xy);
    }
    EACH_RUN(run, ROW_UNITS) {
      int n = tile.n + row_of(wave, run);
      bool exists = left_in(&problem->n, n) > 0;
      int2 place = place_of(&problem->n, problem->result_n, exists ? n : 0).xy;
      vec results[BATCH];
      EACH(i, BATCH) results[i] = to.alpha * get_run(sums, run, first + i);
      if (to.beta != 0 && problem->result_n[0].y) {
        EACH(i, BATCH) results[i] += to.beta * LOAD(RESULT, to.addend + (rows[i].y + place.y));
      } else if (to.beta != 0) {
        EACH(i, BATCH) results[i] += to.beta * GET(RESULT, to.addend + (rows[i].y + place.y));
      }
      vec stored[BATCH];
      EACH(i, BATCH)
        stored[i] = finished(results[i],
                             READS_OTHER ? LOAD(RESULT, to.other + (rows[i].x + place.x)) : (vec)0);
      EACH(i, BATCH) {
        if (exists && tile.m + column_of(wave, first + i) < problem->m.size) {
          STORE(RESULT, to.out + (rows[i].x + place.x), stored[i]);
          if (KEEPS) STORE(RESULT, to.kept + (rows[i].x + place.x), results[i]);
        }
      }
    }
  }
}
#else
INLINE void store_tile(const Gemm* problem, Tile tile, Wave wave, Sums* sums, Result to) {
  // Not unrolled, to keep the code small. The runs move up one at a time instead, since a computed
  // index would put the sums in memory.
  _Pragma("nounroll") for (int run = 0; run < ROW_UNITS * LANE_RUNS; ++run) {
    Columns columns = columns_at(problem, tile.n + row_of(wave, run), LANES);
    EACH_OWN_COLUMN(i) {
      int m = tile.m + column_of(wave, i);
      if (columns.count > 0 && m < problem->m.size)
        store_row(problem, to, m, columns, get_run(sums, 0, i));
      EACH_RUN(later, ROW_UNITS) {
        if (later) set_run(sums, later - 1, i, get_run(sums, later, i));
      }
    }
  }
}
#endif

#if MOMENTS
// It reads back what the work-group has stored.
TOGETHER void take_tile_moments(const Gemm* problem, Tile tile, global const BITS(RESULT) * out,
                                global scalar* moments) {
  enum { VECTORS = TILE_N / LANES, ITEMS = TILE_M / MOMENT_ROWS * VECTORS };
  barrier(CLK_GLOBAL_MEM_FENCE);
  _Pragma("nounroll") for (int item = get_local_id(0); moments && item < ITEMS; item += GROUP) {
    int run = tile.m / MOMENT_ROWS + item / VECTORS, n = tile.n + item % VECTORS * LANES;
    if (run * MOMENT_ROWS < problem->m.size && n < problem->n.size)
      put_moments(out, moments, run, problem->n.size, n);
  }
}
#endif

MATRIX_ENTRY gemm(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                  IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                  scalar beta, OUT(MATH, moments)) {
  local Line lines[LINES(BUFFERS * BUFFER_SIZE)];
  local int4 a_table[HAS_TABLES ? GROUP + TILE_M : 1], b_table[HAS_TABLES ? GROUP + TILE_N : 1];
  local int ahead[PADDED_K ? GROUP : 1];
  local uint4 masks[LOOKS_UP_MASKS ? MASKS : 1];
  local float16 emulation[EMULATION_SIZE];
  local staged* const buffers = (local staged*)lines;
  const Wave wave = wave_of(emulation);
  const Tile tile = banded_tile_of(&problem, GROUP_ID);
  const Style a_style = {TILE_M, TILE_K, A_WIDTH, A_ALONG_DEPTH};
  const Style b_style = {TILE_N, TILE_K, B_WIDTH, B_ALONG_DEPTH};
  const Side a_side =
      side_of(a_style, A_BOUNDS, A_PACE, a, &problem.a, tile.batch, tile.m, problem.m.size);
  const Side b_side =
      side_of(b_style, B_BOUNDS, B_PACE, b, &problem.b, tile.batch, tile.n, problem.n.size);
  int skipped = (tile.k - tile.k_end) & (TILE_K - 1), first = tile.k - skipped;
  uint depth = tile.k_end - first;
  if (LOOKS_UP_MASKS) list_masks(masks);
  if (HAS_TABLES) {
    list_outers(a_table, a_side, &problem.m), list_depths(a_table, a_side, &problem, first);
    list_outers(b_table, b_side, &problem.n), list_depths(b_table, b_side, &problem, first);
    list_padding(ahead, &problem, first);
  }
  if (HAS_TABLES || LOOKS_UP_MASKS) barrier(CLK_LOCAL_MEM_FENCE);

  // The first slice.
  Held a_held[A_LOADS], b_held[B_LOADS];
  bool a_wanted[A_LOADS], b_wanted[B_LOADS];
  Loose a_loose[A_LOADS], b_loose[B_LOADS];
  int a_step = problem.a.depth[0].x, b_step = problem.b.depth[0].x;
  bool a_at_end =
      fetch(a_held, a_wanted, a_loose, a_side, a_table, ahead, 0, first, a_step, skipped);
  bool b_at_end =
      fetch(b_held, b_wanted, b_loose, b_side, b_table, ahead, 0, first, b_step, skipped);
  stash_fetched(buffers, PLANE_SIZE, a_side, a_held, a_wanted, a_loose, masks, a_at_end, true);
  stash_fetched(buffers + A_SIZE, PLANE_SIZE, b_side, b_held, b_wanted, b_loose, masks, b_at_end,
                true);
  // The last turn fetches its own slice again, which must not reach before a ragged one's start.
  if (depth == TILE_K) a_step = b_step = 0;

  // Each turn fetches the next slice, multiplies the current one, and stashes the next.
  Sums sums[SUMS(ROW_UNITS)];
  clear(sums, ROW_UNITS);
  uint next = 0, current = 0;
  do {
    next += TILE_K;
    if (HAS_TABLES && next % GROUP == 0) {
      list_depths(a_table, a_side, &problem, first + next);
      list_depths(b_table, b_side, &problem, first + next);
      list_padding(ahead, &problem, first + next);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int k = first + min(next, depth - TILE_K);
    a_at_end = fetch(a_held, a_wanted, a_loose, a_side, a_table, ahead, next % GROUP, k, a_step, 0);
    b_at_end = fetch(b_held, b_wanted, b_loose, b_side, b_table, ahead, next % GROUP, k, b_step, 0);
    ISSUE_LOADS;
    multiply_slice(wave, sums, buffers + current);
    if (A_PACE || B_PACE) settle(sums, ROW_UNITS);
#if BUFFERS == 2
    current = BUFFER_SIZE - current;
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    stash_fetched(buffers + current, PLANE_SIZE, a_side, a_held, a_wanted, a_loose, masks, a_at_end,
                  false);
    stash_fetched(buffers + current + A_SIZE, PLANE_SIZE, b_side, b_held, b_wanted, b_loose, masks,
                  b_at_end, false);
  } while (next < depth);

  if (partials) {
    EACH_OWN_COLUMN(i)
      EACH_RUN(run, ROW_UNITS) {
        int m = tile.m + column_of(wave, i), n = tile.n + row_of(wave, run);
        if (m < problem.m.size && n < problem.n.size)
          STORE(MATH, partials + partial_at(&problem, tile.slice, m, n), get_run(sums, run, i));
      }
  } else {
    const Result result = result_of(&problem, tile.batch, out, addend, other, kept, alpha, beta);
    store_tile(&problem, tile, wave, sums, result);
  }
#if MOMENTS
  take_tile_moments(&problem, tile, out + problem.out_base, moments);
#endif
}
