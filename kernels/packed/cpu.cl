// A few rows of x times a packed weight, under the cpu schedule. A work-item multiplies ROWS rows
// by eight columns.
//
// A line is 128 levels of a column, which are decoded in eight steps of 16 lanes. Rather than put
// them in order, x is put in theirs, and each line of it is followed by the total of each span. The
// format gives:
//   load_line(), decode_line(), fetch_ahead()
//   place_of(step, lane)   Which of the line's levels that is.
//   unit_of(step)          What a decoded 1 stands for in that step.
//   by_quarter()           Gives each lane the number for the quarter of the line that it is in.
//   load_scales(), or with a table scale_at()
//
// The host defines:
//   ROWS   the rows for one work-item. Those past the last repeat it
#include "common/team.cl"
#include "packed/weight.cl"

enum { SPANS = PACKED_LINE / SPAN };

// The last line ends where the column does, so it may overlap the one before.
INLINE int line_start(int line, int depth) { return min(PACKED_LINE * line, depth - PACKED_LINE); }

// A work-item puts one row in that order, with zeros for the overlap.
ENTRY arrange(OUT(MATH, arranged), IN(T, x), int depth, int lines) {
  long row = get_global_id(0);
  x += row * depth, arranged += row * lines * ARRANGED_LINE;
  for (int line = 0; line < lines; ++line, arranged += ARRANGED_LINE) {
    float given[PACKED_LINE];
    int k = line_start(line, depth);
    EACH(span, SPANS) {
      vec total = 0;
      for (int i = span * SPAN; i < (span + 1) * SPAN; i += LANES) {
        vec part = k + i + IOTA >= PACKED_LINE * line ? LOAD(T, x + k + i) : (vec)0;
        STORE_LANES(part, given + i);
        total += part;
      }
      arranged[PACKED_LINE + span] = lane_sum(total);
    }
    EACH(i, PACKED_LINE) arranged[i] = given[place_of(i / 16, i % 16)] * unit_of(i / 16);
  }
}

// A line of x does not fit the registers, and would otherwise be copied to the stack.
INLINE void reload_x(void) {
#ifdef __x86_64__
  __asm__ volatile("" ::: "memory");
#endif
}

ENTRY few_rows(IN(u8, levels), IN(SCALES, scales), IN(f32, values), IN(u8, scale_levels),
               IN(f32, scale_values), IN(f32, scale_mean), int width, int depth, int block_shift,
               OUT(T, out), IN(MATH, x), IN(T, plain_x), IN(T, bias), int rows, Extent row_tiles,
               int lines) {
  local float table_room[16];
  Weight weight = {levels,     scales, scale_levels, scale_values,
                   scale_mean, width,  depth,        block_shift};
  Table table = load_table(values, table_room);
  uint tile = get_global_id(0);
  int first_row = peel(&tile, row_tiles) * ROWS, n = tile * COLUMNS;
  vec sums[COLUMNS][ROWS];
  Columns totals[ROWS];
  global const float* row[ROWS];
  EACH(r, ROWS) {
    row[r] = x + (long)min(first_row + r, rows - 1) * lines * ARRANGED_LINE;
    totals[r] = 0;
    EACH(j, COLUMNS) sums[j][r] = 0;
  }
  for (int line = 0; line < lines; ++line) {
    int k = line_start(line, depth);
    float factors[SPANS][COLUMNS];
    EACH(span, SPANS * !HAS_TABLE) {
      Scales scales = load_scales(weight, n, k + span * SPAN);
      vstore8(scales.factors, 0, factors[span]);
      EACH(r, ROWS * HAS_ZEROS) totals[r] += scales.zeros * row[r][PACKED_LINE + span];
    }
    fetch_ahead(weight, n, k);
    _Pragma("nounroll") for (int j = 0; j < COLUMNS; ++j) {
      reload_x();
      Line levels = load_line(weight, column_of(weight, n + j), k);
      vec dots[ROWS];
      EACH(step, 8) {
        vec decoded = decode_line(levels, step, table);
        EACH(r, ROWS) {
          vec given = vload16(step, row[r]);
          dots[r] = step ? given * decoded + dots[r] : given * decoded;
        }
      }
      float quarters[4];
#if HAS_TABLE
      // These scales are read one at a time, while the look-ups keep the vector units busy.
      long level = (long)column_of(weight, n + j) * depth + k;
      EACH(q, 4) quarters[q] = scale_at(weight, level + q * 32 / SPAN * SPAN);
#else
      EACH(q, 4) quarters[q] = factors[q * 32 / SPAN][j];
#endif
      vec factor = by_quarter((float4)(quarters[0], quarters[1], quarters[2], quarters[3]));
      EACH(r, ROWS) sums[j][r] += SCALES_COLUMNS ? dots[r] : dots[r] * factor;
    }
    EACH(r, ROWS) row[r] += ARRANGED_LINE;
  }
  _Pragma("nounroll") for (int r = 0; r < ROWS && first_row + r < rows; ++r) {
    EACH(j, COLUMNS) LANE(float, totals[r], j) += lane_sum(sums[j][r]);
    global BITS(T)* to = out + (long)(first_row + r) * width;
    totals[r] = mended(weight, plain_x + (long)(first_row + r) * depth, n, totals[r]);
    finish(weight, to, bias, n, totals[r]);
  }
}
