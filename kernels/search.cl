// A work-item finds one value's place in its sorted row. With `per_row` 0, all share one row.
//
// The host defines:
//   INDEX   the dtype of the places
#include "common/types.cl"

ENTRY search(OUT(INDEX, out), IN(T, rows), IN(T, wanted), long count, long per_row, long length,
             long right) {
  long item = get_global_id(0), low = 0, high = length;
  if (item >= count) return;
  rows += (per_row ? item / per_row * length : 0);
  scalar x = GET(T, wanted + item);
  while (low < high) {
    long middle = low + (high - low) / 2;
    scalar there = GET(T, rows + middle);
    if (right ? there > x : there >= x) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  out[item] = low;
}
