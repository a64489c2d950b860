// Unpacks `count` vectors of eight weights, from a column on. A work-item takes RUN of them.
//
// The format gives unpack_eight(), for one vector. `column` is the vectors in a column.
//
// The host defines:
//   RUN   the vectors for one work-item
#include "packed/weight.cl"

ENTRY unpack(IN(u8, levels), IN(SCALES, scales), IN(f32, values), IN(u8, scale_levels),
             IN(f32, scale_values), IN(f32, scale_mean), int width, int depth, int block_shift,
             OUT(T, out), int first_column, Extent column, uint count) {
  local float table_room[16];
  Weight weight = {levels,     scales, scale_levels, scale_values,
                   scale_mean, width,  depth,        block_shift};
  Table table = load_table(values, table_room);
  uint first = GROUP_ID * GROUP * RUN + get_local_id(0);
#if CPU_SCHEDULE
  for (uint i = first; i < min(first + RUN, count); ++i)
    STORE(T, out + 8L * i, unpack_eight(weight, table, first_column, i, column));
#else
  vec eights[RUN];
  EACH(i, RUN)
    eights[i] =
        unpack_eight(weight, table, first_column, min(first + i * GROUP, count - 1), column);
  EACH(i, RUN) {
    if (first + i * GROUP < count) STORE(T, out + 8L * (first + i * GROUP), eights[i]);
  }
#endif
}
