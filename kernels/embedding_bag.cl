// A work-item reduces one column of one bag.
//
// The host defines:
//   INDEX   the dtype of the indices and the offsets
//   MODE    BAG_SUM, BAG_MEAN or BAG_MAX
#include "common/faults.cl"
#include "common/quotient.cl"

ENTRY embedding_bag(OUT(T, out), OUT(INDEX, sizes), OUT(INDEX, chosen), IN(T, table),
                    IN(INDEX, indices), IN(INDEX, offsets), IN(T, weights), long rows, long width,
                    long row_stride, long column_stride, long count, long offset_count, long bags,
                    long padding, OUT(i64, fault)) {
  long item = get_global_id(0), bag = item / width, column = item % width;
  if (bag >= bags) return;
  long begin = offsets[bag], end = bag + 1 < offset_count ? offsets[bag + 1] : count;
  if (!in_range(end, count + 1, end, fault) || !in_range(begin, end + 1, begin, fault)) end = begin;
  scalar total = 0;
  long size = 0, best = 0;
  for (long i = begin; i < end; ++i) {
    long row = indices[i];
    if (!in_range(row, rows, row, fault) || row == padding) continue;
    scalar x = GET(T, table + row * row_stride + column * column_stride);
    if (MODE != BAG_MAX) {
      total += weights ? x * GET(T, weights + i) : x;
    } else if (size == 0 || x > total) {
      total = x, best = row;
    }
    ++size;
  }
  PUT(T, out + item, MODE == BAG_MEAN && size ? divided(total, size) : total);
  if (MODE == BAG_MAX) chosen[item] = best;
  if (column == 0) sizes[bag] = size;
}
