// Unpacks `columns` columns of a GPTQ weight, from one on, as a [depth, columns] matrix. A
// work-item writes the eight rows of RUN neighbouring words.
//
// The host defines:
//   RUN   the columns for one work-item
#include "packed/gptq.cl"

ENTRY unpack(IN(i32, levels), IN(i32, zeros), IN(SCALES, scales), IN(INDEX, groups),
             long group_count, int words, int width, OUT(i64, fault), OUT(T, out), int first_column,
             int columns, Extent runs) {
  uint word = get_global_id(0);
  int begin = peel(&word, runs) * RUN, count = CPU_SCHEDULE ? min(RUN, columns - begin) : RUN;
  if (word >= words) return;
  Weight weight = {levels, zeros, scales, width};
  long group[8];
  if (!find_groups(group, groups + 8L * word, group_count, fault)) return;
  out += 8L * word * columns;
  for (int n = begin; n < begin + count; n += LANES) {
    ints packed = load_words(weight, word, first_column + n);
    vec rows[8];
    EACH(i, 8) rows[i] = dequantized(weight, packed, i, group[i], first_column + n);
    EACH(i, 8) STORE(T, out + (long)i * columns + n, rows[i]);
  }
}
