// Combines the rows of a dense matrix that each row of a CSR matrix picks, times its weights.
//
// A team takes one row, over a tile of the columns. Neighbours take neighbouring columns, COLUMNS
// vectors each. Where the matrix is narrow, the rest of the team takes turns along the entries.
//
// A long row would keep one team busy after the others had ended. So a first launch, with PIECES,
// totals each aligned piece of the entries that lies within one row, and the row's team then reads
// that total in place of the piece.
//
// The host defines:
//   MODE                   SPARSE_SUM or another of those in arguments.h
//   WEIGHTED               whether there are weights
//   PIECES                 whether this launch totals the pieces
//   COLUMNS                the vectors of a work-item
//   RESULT, PIECE, INDEX   the dtypes of `out`, of `pieces` and of the indices
#include "common/extent.cl"
#include "common/faults.cl"
#include "common/math.cl"

#define STEP (GROUP > 1 ? 4 : 1)  // the entries whose loads are in flight together

#if MODE == SPARSE_FIRST_EQUAL
typedef long Total;  // the first entry whose term is the one in `best`
#define NOTHING count
#define combine min
#define LOAD_TOTAL(p) (*(p))
#define STORE_TOTAL(p, x) (*(p) = (x))
#else
typedef vec Total;
#define LOAD_TOTAL(p) LOAD(PIECE, p)
#define STORE_TOTAL(p, x) STORE(RESULT, p, x)
#endif

#if MODE == SPARSE_SUM
#define NOTHING 0
#define combine(a, b) ((a) + (b))
#elif MODE == SPARSE_LARGEST
#define NOTHING LOWEST
#define combine maximum
#elif MODE == SPARSE_SMALLEST
#define NOTHING HIGHEST
#define combine minimum
#endif

#include "sparse/turns.cl"

// The row that holds an entry.
INLINE long row_of(global const BITS(INDEX) * starts, long rows, long entry) {
  long low = 1, high = rows;
  while (low < high) {
    long middle = (low + high) / 2;
    if (starts[middle] > entry) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low - 1;
}

ENTRY combine_rows(OUT(RESULT, out), IN(PIECE, pieces), IN(INDEX, starts), IN(INDEX, columns),
                   IN(T, weights), IN(T, dense), IN(T, best), long rows, long count, long height,
                   long width, long piece_bits, long across_bits, long turn_bits, Extent tiles,
                   long message, OUT(i64, fault)) {
  int across = 1 << across_bits, turns = turns_taken(turn_bits, across_bits);
  int turn = (get_global_id(0) >> across_bits) & ((1 << turn_bits) - 1);
  uint line = get_global_id(0) >> (across_bits + turn_bits);
  long tile = peel(&line, tiles);
  long first = (tile * across * COLUMNS + (get_global_id(0) & (across - 1))) * LANES;
  long places[COLUMNS];  // a vector that would pass the end moves back
  EACH(c, COLUMNS) places[c] = min(first + c * across * LANES, width - LANES);

  // The team reads the entries from `begin` to `end`, less those of some whole pieces.
  long row = 0, begin = 0, end = 0, first_piece = 0, whole = 0;
  bool writes = false;
#if PIECES
  if (turn < turns && line < count >> piece_bits) {
    begin = (long)line << piece_bits, end = begin + (1L << piece_bits);
    row = row_of(starts, rows, begin);
    writes = starts[row + 1] >= end;
    if (!writes) end = begin;
  }
#else
  if (turn < turns && line < rows) {
    row = line, begin = starts[row], end = starts[row + 1], writes = true;
    if (begin < 0 || begin > end || end > count || (row == 0 && begin != 0) ||
        (row == rows - 1 && end != count)) {
      report(0, message, fault);
      begin = end = 0;
    }
    first_piece = (begin + (1L << piece_bits) - 1) >> piece_bits;
    if (pieces) whole = max((end >> piece_bits) - first_piece, 0L);
  }
#endif
  int length = end - begin - (whole << piece_bits);
  int before = whole ? (first_piece << piece_bits) - begin : length;

  Total totals[COLUMNS];
  EACH(c, COLUMNS) totals[c] = NOTHING;
  long stray = 0;
  for (int i = turn; i < length; i += turns * STEP) {
    long entries[STEP], picked[STEP];
    scalar factors[STEP];
    vec terms[STEP][COLUMNS];
    EACH(s, STEP) {
      int n = min(i + s * turns, length - 1);
      entries[s] = begin + n + (n < before ? 0 : whole << piece_bits);
      picked[s] = columns[entries[s]];
      if (WEIGHTED) factors[s] = GET(T, weights + entries[s]);
    }
    EACH(s, STEP) {
      bool inside = (ulong)picked[s] < (ulong)height;
      stray = inside ? stray : picked[s];
      global const BITS(T)* from = dense + (inside ? picked[s] : 0) * width;
      EACH(c, COLUMNS) terms[s][c] = LOAD(T, from + places[c]);
    }
    ISSUE_LOADS;
    EACH(s, STEP) {
      EACH(c, COLUMNS) {
        vec x = WEIGHTED ? times((vec)factors[s], terms[s][c]) : terms[s][c];
#if MODE == SPARSE_FIRST_EQUAL
        bool equal = x != x || ROUND(T, x) == GET(T, best + row * width + places[c]);
        Total term = equal ? entries[s] : count;
#else
        Total term = x;
#endif
        if (i + s * turns < length) totals[c] = combine(totals[c], term);
      }
    }
  }
  if (stray) report(stray, height, fault);
  for (long p = first_piece + turn; p < first_piece + whole; p += turns) {
    global const BITS(PIECE)* from = pieces + p * width;
    EACH(c, COLUMNS) totals[c] = combine(totals[c], LOAD_TOTAL(from + places[c]));
  }

#if COLUMNS == 1
  local Total scratch[GROUP];
  totals[0] = of_all_turns(totals[0], turn, turns, across, scratch);
#endif
  if (!writes || turn) return;
  EACH(c, COLUMNS) {
    if (MODE != SPARSE_FIRST_EQUAL && begin == end) totals[c] = 0;
    if (first + c * across * LANES < width) STORE_TOTAL(out + line * width + places[c], totals[c]);
  }
}
