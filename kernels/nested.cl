// Copies between a nested tensor's components and a contiguous padded tensor, in either direction.
// A row of the padded tensor has `lanes` neighbouring work-items, each with four elements that lie
// `lanes` apart. Elements move as bits.
//
// The host defines:
//   PADS   whether to copy into the padded tensor, and not out of it
//   RANK   for copy_strided, the number of a component's dimensions
#include "common/extent.cl"
#include "common/faults.cl"

// Only the first `count` elements of the row are in `packed`.
INLINE void copy_row(global BITS(T) * padded, long width, global BITS(T) * packed, long stride,
                     long count, long lane, long lanes, BITS(T) filler) {
  BITS(T) values[4];
  EACH(k, 4) values[k] = filler;
  if (lane < count) {
    EACH(k, 4) {
      long i = min(lane + k * lanes, count - 1);
      values[k] = PADS ? packed[i * stride] : padded[i];
    }
  }
  EACH(k, 4) {
    long i = lane + k * lanes;
    if (PADS && i < width) padded[i] = i < count ? values[k] : filler;
    if (!PADS && i < count) packed[i * stride] = values[k];
  }
}

// A line of `table` is a component's offset, RANK sizes and RANK strides. The first line has the
// padded sizes instead.
ENTRY copy_strided(OUT(T, padded), OUT(T, packed), long rows, long width, Extent lanes,
                   BITS(T) filler, IN(i64, table)) {
  uint row = get_global_id(0), lane = peel(&row, lanes);
  if (row >= rows) return;
  padded += row * width;
  uint index[RANK];
  UNROLL for (int d = RANK - 2; d >= 0; --d) {
    uint size = table[1 + d];
    index[d] = row % size, row /= size;
  }
  table += (row + 1L) * (1 + 2 * RANK);
  long at = table[0], count = table[RANK];
  EACH(d, RANK - 1)
    at += index[d] * table[1 + RANK + d], count = index[d] < table[1 + d] ? count : 0;
  copy_row(padded, width, packed + at, table[2 * RANK], count, lane, lanes.size, filler);
}

// A row is a whole component, which has `inner` elements for each step of its offsets.
ENTRY copy_jagged(OUT(T, padded), OUT(T, packed), long rows, long width, Extent lanes,
                  BITS(T) filler, IN(i64, offsets), long inner, long total, long message,
                  OUT(i64, fault)) {
  uint row = get_global_id(0), lane = peel(&row, lanes);
  if (row >= rows) return;
  long first = offsets[row], end = offsets[row + 1];
  if (first < 0 || end < first || end > total) report(0, message, fault), first = end = 0;
  copy_row(padded + row * width, width, packed + first * inner, 1,
           min((end - first) * inner, width), lane, lanes.size, filler);
}
