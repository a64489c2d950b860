// A word of `packed` holds eight rows of one column of the weight, and a word of `zeros` eight
// columns of one group. The width is a multiple of eight, and under the gpu schedule every tensor
// is aligned. A work-item takes RUN columns.
#include "common/extent.cl"
#include "common/faults.cl"

#define PARAMETERS                                                                          \
  IN(i32, packed), IN(i32, zeros), IN(SCALES, scales), IN(INDEX, groups), long group_count, \
      int words, int width, Extent runs, uint items, OUT(i64, fault)
#define START                                                                                \
  uint rest = get_global_id(0);                                                              \
  int begin = peel(&rest, runs) * RUN, count = CPU_SCHEDULE ? min(RUN, width - begin) : RUN; \
  OPEN(packed), OPEN(zeros), OPEN(scales), OPEN(groups)

#define LEVELS(word, n) LOAD_VECTOR(i32, packed + (long)(word) * width + n)
#define LEVEL(levels, i) TO_VEC(levels >> 4 * i & 15)
#define SCALE(group, n) LOAD(SCALES, scales + group * width + n)
#define ZERO(group, n) \
  TO_VEC(((ints)zeros[(group * width + n) >> 3] >> 4 * ((n & 7) + IOTA) & 15) + 1)

// The groups of a word's rows; returns whether they are all in range.
INLINE bool find_groups(long group[8], global const BITS(INDEX) * given, long count,
                        global long* fault) {
  // No branch stands between the loads, where a GPU would wait for each.
  long bad = 0;
  EACH(i, 8) group[i] = given[i];
  EACH(i, 8) bad = (ulong)group[7 - i] < (ulong)count ? bad : group[7 - i];
  return in_range(bad, count, bad, fault);
}

#ifdef KERNEL_gptq_unpack
// A work-item writes the eight rows of one word.
ENTRY gptq_unpack(PARAMETERS, OUT(T, weight)) {
  if (get_global_id(0) >= items) return;
  START;
  long group[8];
  if (!find_groups(group, groups + 8L * rest, group_count, fault)) return;
  weight += weight_offset + 8L * rest * width;
  for (int n = begin; n < begin + count; n += LANES) {
    ints levels = LEVELS(rest, n);
    vec rows[8];
    EACH(i, 8) rows[i] = SCALE(group[i], n) * (LEVEL(levels, i) - ZERO(group[i], n));
    EACH(i, 8) STORE(T, weight + (long)i * width + n, rows[i]);
  }
}
#endif

#ifdef KERNEL_gptq_rows
// For the cpu schedule: a work-item multiplies ROWS rows of x by one split of the words, into
// float [splits, rows, width].
ENTRY gptq_rows(PARAMETERS, OUT(MATH, partials), IN(T, x), int rows, int per_split, Extent splits) {
  if (get_global_id(0) >= items) return;
  START;
  int split = peel(&rest, splits), first_row = rest * ROWS;
  vec sums[RUN / LANES][ROWS];
#define SUM(n, r) sums[(n - begin) / LANES][r]
  for (int n = begin; n < begin + count; n += LANES)
    EACH(r, ROWS) SUM(n, r) = 0;
  for (int word = split * per_split; word < min((split + 1) * per_split, words); ++word) {
    long group[8], differing = 0;
    if (!find_groups(group, groups + 8L * word, group_count, fault)) continue;
    scalar value[ROWS][8], total[ROWS];
    EACH(i, 8) differing |= group[i] ^ group[0];
    EACH(r, ROWS) {
      total[r] = 0;
      EACH(i, 8)
        total[r] += value[r][i] =
            GET(T, x + x_offset + 8 * ((long)min(first_row + r, rows - 1) * words + word) + i);
    }
    // The quick way would take one infinity from another.
    EACH(r, ROWS) differing |= !isfinite(total[r]);
    if (differing) {
      for (int n = begin; n < begin + count; n += LANES) {
        ints levels = LEVELS(word, n);
        EACH(i, 8) {
          vec weight = SCALE(group[i], n) * (LEVEL(levels, i) - ZERO(group[i], n));
          EACH(r, ROWS) SUM(n, r) += value[r][i] * weight;
        }
      }
      continue;
    }
    // One scale and zero serve the word. A level is masked where it lies, which saves its shift,
    // and x makes up for that.
    EACH(r, ROWS)
      EACH(i, 7) value[r][i] *= 1.0f / (1 << 4 * i);
    for (int n = begin; n < begin + count; n += LANES) {
      ints levels = LEVELS(word, n);
      vec zero = ZERO(group[0], n), dots[ROWS];
      EACH(r, ROWS) dots[r] = value[r][7] * LEVEL(levels, 7) - total[r] * zero;
      EACH(i, 7) {
        vec level = TO_VEC(levels & 15 << 4 * i);
        EACH(r, ROWS) dots[r] += value[r][i] * level;
      }
      vec scale = SCALE(group[0], n);
      EACH(r, ROWS) SUM(n, r) += scale * dots[r];
    }
  }
  partials += partials_offset + ((long)split * rows + first_row) * width;
  for (int n = begin; n < begin + count; n += LANES)
    EACH(r, ROWS) {
      if (first_row + r < rows) STORE_LANES(SUM(n, r), partials + (long)r * width + n);
    }
}
#endif
