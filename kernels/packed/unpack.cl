// Unpacks `count` vectors of eight weights, from a column on. A work-item takes RUN of them.
//
// The format gives unpack_eight(), for one vector. `column` is the vectors in a column.
ENTRY unpack(WEIGHT_PARAMETERS, OUT(T, out), int first_column, Extent column, uint count) {
  OPEN_WEIGHT;
  OPEN_TABLE;
  OPEN(out);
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
