// A few rows of x times a GPTQ weight, under the cpu schedule. A work-item multiplies some rows by
// some columns of one split of the words, into float [splits, rows, width].
//
// The host defines:
//   ROWS, RUN   the rows and the columns for one work-item
#include "packed/gptq.cl"

ENTRY few_rows(IN(i32, levels), IN(i32, zeros), IN(SCALES, scales), IN(INDEX, groups),
               long group_count, int words, int width, OUT(i64, fault), OUT(MATH, partials),
               IN(T, x), int rows, Extent runs, int per_split, Extent splits) {
  Weight weight = {levels, zeros, scales, width};
  uint rest = get_global_id(0);
  int begin = peel(&rest, runs) * RUN, count = min(RUN, width - begin);
  int split = peel(&rest, splits), first_row = rest * ROWS;
  vec sums[RUN / LANES][ROWS];
  for (int n = begin; n < begin + count; n += LANES)
    EACH(r, ROWS) sums[(n - begin) / LANES][r] = 0;
  for (int word = split * per_split; word < min((split + 1) * per_split, words); ++word) {
    long group[8], differing = 0;
    if (!find_groups(group, groups + 8L * word, group_count, fault)) continue;
    scalar value[ROWS][8], total[ROWS];
    EACH(i, 8) differing |= group[i] ^ group[0];
    EACH(r, ROWS) {
      total[r] = 0;
      EACH(i, 8)
        total[r] += value[r][i] =
            GET(T, x + 8 * ((long)min(first_row + r, rows - 1) * words + word) + i);
    }
    // The quick way would take one infinity from another.
    EACH(r, ROWS) differing |= !isfinite(total[r]);
    if (differing) {
      for (int n = begin; n < begin + count; n += LANES) {
        ints packed = load_words(weight, word, n);
        EACH(i, 8) {
          vec row = dequantized(weight, packed, i, group[i], n);
          EACH(r, ROWS) sums[(n - begin) / LANES][r] += value[r][i] * row;
        }
      }
      continue;
    }
    // One scale and zero serve the word. A level is masked where it lies, which saves its shift,
    // and x makes up for that.
    EACH(r, ROWS)
      EACH(i, 7) value[r][i] *= 1.0f / (1 << 4 * i);
    for (int n = begin; n < begin + count; n += LANES) {
      ints packed = load_words(weight, word, n);
      vec zero = load_zeros(weight, group[0], n), dots[ROWS];
      EACH(r, ROWS) dots[r] = value[r][7] * TO_VEC(packed >> 28 & 15) - total[r] * zero;
      EACH(i, 7) {
        vec level = TO_VEC(packed & 15 << 4 * i);
        EACH(r, ROWS) dots[r] += value[r][i] * level;
      }
      vec scale = load_scales(weight, group[0], n);
      EACH(r, ROWS) sums[(n - begin) / LANES][r] += scale * dots[r];
    }
  }
  partials += ((long)split * rows + first_row) * width;
  for (int n = begin; n < begin + count; n += LANES)
    EACH(r, ROWS) {
      if (first_row + r < rows)
        STORE_LANES(sums[(n - begin) / LANES][r], partials + (long)r * width + n);
    }
}
