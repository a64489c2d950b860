// A wave's part of a matmul of two operands in local memory: some units of rows by some of columns.
// A lane's accumulators are an array `Sums sums[SUMS(row units)]`. This follows a recipe's file.
//
// The host defines:
//   COLUMN_UNITS   the units of columns that each wave has
#include "matrix/unit.cl"

#ifndef MATRIX_ENTRY
#define MATRIX_ENTRY ENTRY
#define WAVE_ID (get_local_id(0) / WAVE)
#define LANE_ID (get_local_id(0) % WAVE)
#endif

#ifndef LEFT_START
#define LEFT_START(lane) 0
#define RIGHT_START(lane) 0
#endif

// `emulation` has EMULATION_SIZE elements.
INLINE Wave wave_of(local float16* emulation) {
  Wave wave = {EMULATED ? (local float*)emulation + WAVE_ID * 32 * WAVE : 0, LANE_ID,
               WAVE_ID / COLUMN_WAVES % ROW_WAVES, WAVE_ID % COLUMN_WAVES};
  return wave;
}

enum { UNIT_SUMS = LANE_COLUMNS * LANE_RUNS / RUNS_TOGETHER };
#define SUMS(row_units) ((row_units) * COLUMN_UNITS * UNIT_SUMS)
#define UNIT(sums, row_unit, column_unit) \
  ((sums) + ((row_unit) * COLUMN_UNITS + (column_unit)) * UNIT_SUMS)

// A lane's runs and columns are numbered through all of its units.
enum { OWN_COLUMNS = COLUMN_UNITS * LANE_COLUMNS };
#define EACH_RUN(run, row_units) EACH(run, (row_units) * LANE_RUNS)
#define EACH_OWN_COLUMN(column) EACH(column, OWN_COLUMNS)

INLINE uint row_of(Wave wave, uint run) {
  return (run / LANE_RUNS * ROW_WAVES + wave.row) * 16 + run_row(wave.lane, run % LANE_RUNS);
}

// How far a run lies below the lane's first. Sums of this and row_of(wave, 0) take no registers.
INLINE int below_first(uint run) {
  return run / LANE_RUNS * ROW_WAVES * 16 + run_row(0, run % LANE_RUNS);
}

INLINE uint column_of(Wave wave, uint column) {
  return (column / LANE_COLUMNS * COLUMN_WAVES + wave.column) * UNIT_COLUMNS +
         lane_column(wave.lane, column % LANE_COLUMNS);
}

// The vector that holds a run of a column.
#define HOLDER(sums, run, column)                    \
  UNIT(sums, run / LANE_RUNS, column / LANE_COLUMNS) \
  [(column % LANE_COLUMNS * LANE_RUNS + run % LANE_RUNS) / RUNS_TOGETHER]

INLINE vec get_run(const Sums* sums, int run, int column) {
  Sums held = HOLDER(sums, run, column);
#if RUNS_TOGETHER == 1
  return held;
#else
  return run % 2 ? held.hi : held.lo;
#endif
}

INLINE void set_run(Sums* sums, int run, int column, vec x) {
#if RUNS_TOGETHER == 1
  HOLDER(sums, run, column) = x;
#else
  Sums held = HOLDER(sums, run, column);
  HOLDER(sums, run, column) = run % 2 ? (Sums)(held.lo, x) : (Sums)(x, held.hi);
#endif
}

INLINE void scale_column(Sums* sums, int row_units, int column, scalar factor) {
  EACH_RUN(run, row_units) {
    if (run % RUNS_TOGETHER == 0) HOLDER(sums, run, column) *= factor;
  }
}

INLINE void clear(Sums* sums, int row_units) {
  EACH(i, SUMS(row_units)) sums[i] = 0;
}

// Follows a matmul. AMD's compiler would otherwise put its multiplications off until the sums are
// needed, and hold all its fragments until then.
INLINE void settle(Sums* sums, int row_units) {
#if defined(__AMDGCN__) && WAVE < 64
  UNROLL for (int i = 0; i < SUMS(row_units); ++i) __asm__ volatile("" : "+v"(sums[i]));
#endif
}

// Adds a constant, which is whole words. The cast keeps Mesa from mixing it into earlier terms.
INLINE local const staged* moved(local const staged* tile, uint by) {
  return (local const staged*)((local const uint2*)tile + by * sizeof(staged) / sizeof(uint2));
}

// One step, at `k` of the left operand, with the right fragments at hand.
COLLECTIVE void multiply_step(Wave wave, Sums* sums, int row_units, local const staged* left, int k,
                              const Right* rights) {
  uint rows = 16 * ROW_WAVES * row_units;
  left += staged_at(rows, 16 * wave.row, 0) + LEFT_START(wave.lane);
  EACH_UNIT(i, row_units) {
    Left fragment = load_left(moved(left, staged_at(rows, 16 * ROW_WAVES * i, k)), rows, wave.lane);
    EACH_UNIT(j, COLUMN_UNITS) multiply_unit(wave, UNIT(sums, i, j), fragment, rights[j]);
  }
}

COLLECTIVE void multiply_staged_step(Wave wave, Sums* sums, int row_units, local const staged* left,
                                     local const staged* right, int k) {
  uint columns = UNIT_COLUMNS * COLUMN_WAVES * COLUMN_UNITS;
  right += staged_at(columns, UNIT_COLUMNS * wave.column, 0) + RIGHT_START(wave.lane);
  Right rights[COLUMN_UNITS];
  UNROLL for (int j = 0; j < COLUMN_UNITS; ++j) {
    rights[j] = load_right(moved(right, staged_at(columns, UNIT_COLUMNS * COLUMN_WAVES * j, k)),
                           columns, wave.lane);
  }
  multiply_step(wave, sums, row_units, left, k, rights);
  // Or it would read a whole slice ahead, into a hundred registers.
  if (STEP < 16 && k / STEP % 4 == 3) settle(sums, row_units);
}

// Adds a matmul that is `depth` deep: at most 16 steps, and known at compile time.
COLLECTIVE void multiply_staged(Wave wave, Sums* sums, int row_units, local const staged* left,
                                local const staged* right, int depth) {
#if EMULATED
  EACH_UNIT(i, depth / STEP) multiply_staged_step(wave, sums, row_units, left, right, i * STEP);
#else
  // Intel's compiler would leave a loop rolled, and copy every sum in each turn.
#define ONE_STEP(i) \
  if ((i) * STEP < depth) multiply_staged_step(wave, sums, row_units, left, right, (i) * STEP);
#define FOUR_STEPS(i) ONE_STEP(i) ONE_STEP(i + 1) ONE_STEP(i + 2) ONE_STEP(i + 3)
  FOUR_STEPS(0) FOUR_STEPS(4) FOUR_STEPS(8) FOUR_STEPS(12)
#endif
}
