// A team computes one entry of a product: the dot product of a row of `left` and a row of `right`.
// Its members take turns along them.
//
// The host defines:
//   STEP   the vectors whose loads a work-item has in flight together
#include "common/faults.cl"
#include "common/number.cl"

typedef vec Total;
#define combine(a, b) ((a) + (b))
#include "sparse/turns.cl"

ENTRY sample(OUT(MATH, out), IN(i64, rows), IN(i64, columns), IN(T, left), IN(T, right), long count,
             long left_height, long right_height, long width, long turn_bits, OUT(i64, fault)) {
  int turns = turns_taken(turn_bits, 0), turn = get_global_id(0) & ((1 << turn_bits) - 1);
  long entry = get_global_id(0) >> turn_bits, row = 0, column = 0, length = 0;
  if (entry < count && turn < turns) {
    row = rows[entry], column = columns[entry];
    if (in_range(row, left_height, row, fault) && in_range(column, right_height, column, fault))
      length = width;
  }
  left += (length ? row * width : 0);
  right += (length ? column * width : 0);
  long vectors = length / LANES;
  vec total = 0;
  for (long i = turn; i < vectors; i += turns * STEP) {
    vec a[STEP], b[STEP];
    EACH(s, STEP) {
      long place = min(i + s * turns, vectors - 1) * LANES;
      a[s] = LOAD(T, left + place), b[s] = LOAD(T, right + place);
    }
    ISSUE_LOADS;
    EACH(s, STEP) total += i + s * turns < vectors ? times(a[s], b[s]) : (vec)0;
  }
#define ADD(rotation) total += total.rotation;
  ROTATIONS(ADD)
  local Total scratch[GROUP];
  scalar sum = FIRST(of_all_turns(total, turn, turns, 1, scratch));
  for (long i = vectors * LANES; i < length; ++i) sum += times(GET(T, left + i), GET(T, right + i));
  if (entry < count && turn == 0) PUT(MATH, out + entry, sum);
}
