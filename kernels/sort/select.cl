// Finds the key of one rank in each row, a digit of 8 bits at a time from the top. A work-group
// reads one chunk of one row, and a work-item then chooses a row's digit. `found` holds each row's
// digits so far.
#include "sort/keys.cl"

// Counts the digits at `shift` of the keys that agree so far. Integer atomics give the same totals
// in any order.
ENTRY tally_digits(IN(i64, found), IN(T, rows), long length, long chunk, Extent chunks,
                   OUT(i32, tallies), long shift) {
  local int own[256];
  uint row = GROUP_ID;
  long begin = peel(&row, chunks) * chunk, end = min(begin + chunk, length);
  Key wanted = found[row];
  rows += row * length;
  int id = get_local_id(0);
  for (int digit = id; digit < 256; digit += GROUP) own[digit] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long i = begin + id; i < end; i += GROUP) {
    Key key = key_of(GET(T, rows + i), false) >> shift;
    if (key >> 8 == wanted) GROUP == 1 ? ++own[key & 255] : atomic_inc(own + (key & 255));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int digit = id; digit < 256; digit += GROUP) {
    if (own[digit]) atomic_add(tallies + row * 256L + digit, own[digit]);
  }
}

// A work-item adds one row's next digit, leaves the rank among the keys that have it, and clears
// the tallies.
ENTRY choose_digit(OUT(i64, found), OUT(i64, ranks), OUT(i32, tallies), long count) {
  long row = get_global_id(0);
  if (row >= count) return;
  tallies += row * 256;
  int rank = ranks[row], total = 0, before = 0, chosen = 0;
  for (int digit = 0; digit < 256; ++digit) {
    total += tallies[digit];
    if (total <= rank) before = total, chosen = digit + 1;
  }
  for (int digit = 0; digit < 256; ++digit) tallies[digit] = 0;
  ranks[row] = rank - before;
  found[row] = (ulong)found[row] << 8 | chosen;
}

ENTRY mark_found(IN(i64, found), IN(T, rows), long length, long chunk, Extent chunks,
                 OUT(i32, marks)) {
  uint row = GROUP_ID;
  long begin = peel(&row, chunks) * chunk, end = min(begin + chunk, length);
  Key wanted = found[row];
  rows += row * length, marks += row * length;
  for (long i = begin + get_local_id(0); i < end; i += GROUP)
    marks[i] = key_of(GET(T, rows + i), false) == wanted;
}
