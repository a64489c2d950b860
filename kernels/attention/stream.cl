// What the FlashAttention kernels share. A work-group has some tokens of its own, queries or keys,
// which are the columns of the matrix primitive. It streams the tokens of the other kind past them,
// in the turns of walk.cl, with two kinds of matmul:
//   score    [streamed token, own token] = the dot product of their rows of two tensors
//   gather   [element of a row, own token] += the streamed rows, times weights shaped like scores
// Both go in steps. Each stashes a slice in local memory, starts to fetch the one after it, which
// may belong to the next score or gather, and multiplies.
//
// The host defines:
//   OWN, STREAM                     a work-group's own tokens, and the streamed tokens in a turn
//   PARTS                           the work-groups that share a result which is too wide for one
//   SCORED_WIDTH, GATHERED_WIDTH    the widest row that is scored, and that is gathered
//   SCORE_SLICE, GATHER_SLICE       the depth of a slice in each
//   BUFFERS                         the slices that local memory holds: 2 saves a barrier
//   LOAD_WIDTH                      the elements in one load
//   CHAINED                         whether a wave has whole columns, and so keeps the weights
//   PARKS                           whether a gradient's weights wait in local memory; see park()
//   IN_REGISTERS, IN_LOCAL_MEMORY   where the own rows are kept; with neither, each slice has them
#include "attention/mods.cl"
#include "matrix/staging.cl"
#include "matrix/tile.cl"

#define ROUND_UP(size, step) (((size) + (step) - 1) / (step) * (step))
#define PART_ROWS(width) (ROUND_UP(width, 16 * ROW_WAVES * PARTS) / PARTS)
#define PART_UNITS(width) (PART_ROWS(width) / 16 / ROW_WAVES)
#define SCORE_DEPTH(width) (IN_REGISTERS ? ROUND_UP(width, 16) : SCORE_SLICE)

enum {
  SCORE_UNITS = STREAM / 16 / ROW_WAVES,
  REFETCHES = !IN_REGISTERS && !IN_LOCAL_MEMORY,
  DEEPEST = SCORE_DEPTH(SCORED_WIDTH),
  STREAMED_SIZE = STAGED_SIZE(STREAM, DEEPEST),
  STREAMED_LOADS = LOADS(STREAM, DEEPEST, LOAD_WIDTH, 1),
  BUFFER_SIZE = larger(STREAMED_SIZE + REFETCHES * STAGED_SIZE(OWN, DEEPEST),
                       STAGED_SIZE(PART_ROWS(GATHERED_WIDTH), GATHER_SLICE)),
  MOST_LOADS = larger(STREAMED_LOADS + REFETCHES * LOADS(OWN, DEEPEST, LOAD_WIDTH, 1),
                      LOADS(PART_ROWS(GATHERED_WIDTH), GATHER_SLICE, LOAD_WIDTH, 0)),
  // The lanes that hold parts of one column.
  WAVE_SHARES = 4 / LANE_RUNS,
  SHARES = WAVE_SHARES * ROW_WAVES,
  // The sizes of the arrays in Shared.
  BUFFER_LINES = LINES(BUFFERS * BUFFER_SIZE),
  WEIGHTS_SIZE = STAGED_SIZE(OWN, STREAM),
  WEIGHT_LINES = LINES(CHAINED ? 1 : (1 + PARKS) * WEIGHTS_SIZE),
  SHARES_SIZE = CHAINED ? 1 : SHARES * OWN,
};

#if STEP == 16
#define EACH_SLICE EACH_UNIT
#else
#define EACH_SLICE(slice, count) _Pragma("nounroll") for (int slice = 0; slice < (count); ++slice)
#endif

// A work-group's local memory.
typedef struct {
  local staged *buffers, *weights;
  local scalar* shares;
} Shared;

// One head's rows from the token `first` on. Those past `last` repeat it.
typedef struct {
  global const BITS(T) * data;
  int step, first, last, width;
} Rows;

INLINE Rows rows_of(global const BITS(T) * data, Strides strides, int first, int count, int width) {
  Rows rows = {data, strides.token, first, count - 1, width};
  return rows;
}

INLINE Rows own_rows(global const BITS(T) * data, Strides strides, int first, const Place* place,
                     int width) {
  return rows_of(data, strides, first + place->first, first + place->first + place->count, width);
}

INLINE Rows rows_in(global const BITS(T) * data, Strides strides, Turn turn, int width) {
  return rows_of(data, strides, turn.token + turn.moved, turn.end + turn.moved, width);
}

// A score of two tensors' rows, or with no own ones a gather of the part from element `first` on.
typedef struct {
  Rows streamed, own;
  int is_score, first;
} Task;

INLINE Task scoring(Rows streamed, Rows own) {
  Task task = {streamed, own, true, 0};
  return task;
}

INLINE Task gathering(Rows streamed, int part) {
  Task task = {streamed, streamed, false, part * PART_ROWS(streamed.width)};
  return task;
}

INLINE Style style_of(Task task, uint tokens) {
  int width = task.streamed.width;
  Style style = {task.is_score ? tokens : PART_ROWS(width),
                 task.is_score ? SCORE_DEPTH(width) : GATHER_SLICE, LOAD_WIDTH, task.is_score};
  return style;
}

INLINE bool is_ragged(Style style, int width) {
  return width % (style.along_depth ? style.depth : PARTS * style.outers);
}

// What varies between a work-item's loads is the same for all, and so stays in scalar registers.
INLINE void fetch_rows(Held* held, Style style, Rows rows, int token, int element) {
  token = min(rows.first + token, rows.last);
  global const BITS(T)* data = rows.data + (long)token * rows.step;
  uint most = min(rows.last - token, larger(OWN, STREAM)) * rows.step;
  uint3 first = share_of(style, 0);
  EACH_LOAD(load, style) {
    uint3 at = share_of(style, load);
    uint row = style.along_depth ? first.x : first.y, d = style.along_depth ? at.y : at.x;
    uint further = min(((style.along_depth ? at.x : at.y) - row) * rows.step, most);
    uint start = min(row * rows.step, most - further) + further;
    held[load] = is_ragged(style, rows.width)
                     ? hold(style, data, start + min(element + d, rows.width - style.width))
                     : hold(style, data + element, start + d);
  }
}

INLINE void fetch(Held* held, Task task, int slice) {
  Style style = style_of(task, STREAM);
  if (task.is_score) {
    fetch_rows(held, style, task.streamed, 0, slice * style.depth);
    if (REFETCHES)
      fetch_rows(held + STREAMED_LOADS, style_of(task, OWN), task.own, 0, slice * style.depth);
  } else {
    fetch_rows(held, style, task.streamed, slice * GATHER_SLICE, task.first);
  }
}

INLINE void stash_rows(local staged* to, Style style, Held* held, int width, int slice) {
  if (style.along_depth && is_ragged(style, width)) {
    EACH_LOAD(load, style) {
      if (slice * style.depth + share_of(style, load).y >= width) held[load] = 0;
    }
  }
  stash(style, to, held);
}

// All of a step but the multiplication. Returns where its slice is. `held` is the slice on its way,
// and `*current` the offset of the buffer that the last step used.
TOGETHER local const staged* advance(Shared shared, Held* held, uint* current, Task task, int slice,
                                     int slices, Task next) {
#if BUFFERS == 2
  *current = BUFFER_SIZE - *current;
#else
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  local staged* buffer = shared.buffers + *current;
  stash_rows(buffer, style_of(task, STREAM), held, task.streamed.width, slice);
  if (task.is_score && REFETCHES) {
    stash_rows(buffer + STREAMED_SIZE, style_of(task, OWN), held + STREAMED_LOADS, task.own.width,
               slice);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (slice + 1 < slices) {
    fetch(held, task, slice + 1);
  } else {
    fetch(held, next, 0);
  }
  ISSUE_LOADS;
  return buffer;
}

// Four elements from `d` on of one of a lane's own tokens, with zeros past the row's end.
INLINE vec read_own(Wave wave, Rows own, int column, int d) {
  global const BITS(T)* row =
      own.data + (long)min(own.first + (int)column_of(wave, column), own.last) * own.step;
  if (LOAD_WIDTH == 1)
    return BELOW(own.width - d) ? GATHER(T, row, counting(d, own.width)) : (vec)0;
  if (own.width % (16 * ROW_WAVES) == 0 && own.width % SCORE_DEPTH(own.width) == 0)
    return LOAD(T, row + d);
  vec x = LOAD(T, row + min(d, own.width - 4));
  return d < own.width ? x : (vec)0;
}

// keep_own() fills an array `KEPT name[KEPT_SIZE(width)]` with the own tokens' rows.
#if IN_REGISTERS
#define KEPT Right
#define KEPT_SIZE(width) (ROUND_UP(width, 16) / 16 * COLUMN_UNITS)

COLLECTIVE void keep_own(Wave wave, KEPT* kept, Rows own) {
  EACH_UNIT(step, ROUND_UP(own.width, 16) / 16) {
    Sums units[SUMS(1)];
    clear(units, 1);
    EACH_OWN_COLUMN(i)
      EACH_RUN(run, 1) {
        set_run(units, run, i, read_own(wave, own, i, 16 * step + run_row(wave.lane, run)));
      }
    EACH_UNIT(j, COLUMN_UNITS) kept[step * COLUMN_UNITS + j] = right_from(wave, UNIT(units, 0, j));
  }
}
#else
#define KEPT local Line
#define KEPT_SIZE(width) LINES(IN_LOCAL_MEMORY ? STAGED_SIZE(OWN, ROUND_UP(width, SCORE_SLICE)) : 1)

INLINE void keep_own(Wave wave, KEPT* kept, Rows own) {
  int depth = IN_LOCAL_MEMORY * ROUND_UP(own.width, SCORE_SLICE);
  _Pragma("nounroll") for (int first = 0; first < depth; first += 16 * ROW_WAVES) {
    EACH_OWN_COLUMN(i)
      EACH_RUN(run, 1) {
        int d = first + row_of(wave, run);
        vec x = read_own(wave, own, i, d);
        if (d < depth) stash_run((local staged*)kept, OWN, column_of(wave, i), d, x);
      }
  }
}
#endif

// Adds to `scores`. Here and in gather(), `next` is the task whose first slice is fetched last.
TOGETHER void score(Wave wave, Shared shared, Held* held, uint* current, Sums* scores, KEPT* kept,
                    Task task, Task next) {
  int depth = SCORE_DEPTH(task.own.width), slices = ROUND_UP(task.own.width, depth) / depth;
  EACH_SLICE(slice, slices) {
    local const staged* left = advance(shared, held, current, task, slice, slices, next);
#if IN_REGISTERS
    EACH_UNIT(step, depth / 16) {
      multiply_step(wave, scores, SCORE_UNITS, left, 16 * step, kept + step * COLUMN_UNITS);
    }
#else
    local const staged* right = REFETCHES
                                    ? left + STREAMED_SIZE
                                    : (local staged*)kept + staged_at(OWN, 0, slice * SCORE_SLICE);
    multiply_staged(wave, scores, SCORE_UNITS, left, right, SCORE_SLICE);
#endif
    settle(scores, SCORE_UNITS);
  }
}

// A score must come between two gathers, whose barrier lets the weights' memory be used again. With
// no `weights`, it takes those that are parked.
TOGETHER void gather(Wave wave, Shared shared, Held* held, uint* current, Sums* sums,
                     const Sums* weights, Task task, Task next) {
  int units = PART_UNITS(task.streamed.width), slices = STREAM / GATHER_SLICE;
#if CHAINED
  local const staged* left = advance(shared, held, current, task, 0, slices, next);
  EACH_UNIT(step, SCORE_UNITS) {
    Right rights[COLUMN_UNITS];
    EACH_UNIT(j, COLUMN_UNITS) rights[j] = right_from(wave, UNIT(weights, step, j));
    multiply_step(wave, sums, units, left, 16 * step, rights);
    settle(sums, units);
  }
#else
  EACH_RUN(run, SCORE_UNITS)
    EACH_OWN_COLUMN(i) {
      if (PARKS && !weights) continue;
      stash_run(shared.weights, OWN, column_of(wave, i), row_of(wave, run),
                get_run(weights, run, i));
    }
  EACH_SLICE(slice, slices) {
    local const staged* left = advance(shared, held, current, task, slice, slices, next);
    multiply_staged(wave, sums, units, left,
                    shared.weights + staged_at(OWN, 0, slice * GATHER_SLICE), GATHER_SLICE);
    settle(sums, units);
  }
#endif
}

// Gives each lane the largest, or the sum, of what all the lanes have for each of its columns. A
// barrier must come between two calls.
TOGETHER void combine_columns(Wave wave, Shared shared, scalar* values, bool largest) {
#if CHAINED
  EACH_UNIT(i, OWN_COLUMNS * (WAVE_SHARES / 2)) {
    uint column = i % OWN_COLUMNS, bit = (SHARERS & -SHARERS) << (i / OWN_COLUMNS);
    scalar other = as_float(swap(wave, as_uint(values[column]), bit));
    values[column] = largest ? fmax(values[column], other) : values[column] + other;
  }
#else
  uint share = LANE_RUNS == 2 ? wave.lane / 16 : run_row(wave.lane, 0) / 4;
  EACH_OWN_COLUMN(i) {
    shared.shares[(wave.row * WAVE_SHARES + share) * OWN + column_of(wave, i)] = values[i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_OWN_COLUMN(i) values[i] = largest ? LOWEST : 0;
  _Pragma("unroll 2") for (int other = 0; other < SHARES; ++other) {
    EACH_OWN_COLUMN(i) {
      scalar x = shared.shares[other * OWN + column_of(wave, i)];
      values[i] = largest ? fmax(values[i], x) : values[i] + x;
    }
  }
#endif
}

// Whether this lane is the one to store a value that belongs to a whole column.
INLINE bool leads_column(Wave wave) { return row_of(wave, 0) == 0; }

// How many of a row's elements lie from a lane's run on. It is a constant where it can be, or
// Intel's compiler would hold each run's count in a register from the kernel's start.
INLINE int left_in_row(Wave wave, int part, int width, int run) {
  if (PARTS * PART_ROWS(width) == width) return 4;
  return width - part * PART_ROWS(width) - (int)row_of(wave, 0) - below_first(run);
}

// Stores a part of the first `count` own tokens' rows, each times its factor.
INLINE void store_part(Wave wave, const Sums* sums, const scalar* factors, int part, int width,
                       global BITS(T) * rows, long step, int count) {
  EACH_OWN_COLUMN(i) {
    if ((int)column_of(wave, i) >= count) continue;
    global BITS(T)* to =
        rows + column_of(wave, i) * step + (part * PART_ROWS(width) + row_of(wave, 0));
    EACH_RUN(run, PART_UNITS(width)) {
      vec x = factors[i] * get_run(sums, run, i);
      int left = left_in_row(wave, part, width, run);
      if (LOAD_WIDTH == 1) SCATTER(T, to + below_first(run), IOTA, left, x);
      if (LOAD_WIDTH > 1 && left > 0) STORE(T, to + below_first(run), x);
    }
  }
}

// The same for sums that another kernel finishes, in rows of whole vectors, or else for zeros.
INLINE void store_unfinished(Wave wave, const Sums* sums, int part, int width, global scalar* rows,
                             long step, int count, bool is_blank) {
  EACH_OWN_COLUMN(i) {
    if ((int)column_of(wave, i) >= count) continue;
    global scalar* to =
        rows + column_of(wave, i) * step + (part * PART_ROWS(width) + row_of(wave, 0));
    EACH_RUN(run, PART_UNITS(width)) {
      if (left_in_row(wave, part, width, run) > 0)
        STORE(MATH, to + below_first(run), is_blank ? (vec)0 : get_run(sums, run, i));
    }
  }
}
