// A few rows of x times a packed weight, under the cpu schedule.
//
// A line is 128 levels of a column, which are decoded in eight steps of 16 lanes. Rather than put
// them in order, x is put in theirs. The last line ends where the column does, so it may overlap
// the one before. The format gives:
//   load_line(), decode_line(), fetch_ahead()
//   PLACE(step, lane)   Which of the line's levels that is.
//   UNIT(step)          What a decoded 1 stands for in that step.
//   BY_QUARTER          A swizzle that gives each lane the quarter of the line that it is in.
//   load_scales(), or with a table scale_at()
#include "common/team.cl"

#define SPANS (128 / SPAN)
#define LINE_START(line) min(128 * (line), depth - 128)
// A line of x is followed by the total of each span.
#define ARRANGED (128 + 16)

#ifdef KERNEL_arrange
// A work-item puts one row in that order, with zeros for the overlap.
ENTRY arrange(OUT(MATH, arranged), IN(T, x), int depth, int lines) {
  long row = get_global_id(0);
  x += x_offset + row * depth, arranged += arranged_offset + row * lines * ARRANGED;
  for (int line = 0; line < lines; ++line, arranged += ARRANGED) {
    float given[128];
    int k = LINE_START(line);
    EACH(span, SPANS) {
      vec total = 0;
      for (int i = span * SPAN; i < (span + 1) * SPAN; i += LANES) {
        vec part = k + i + IOTA >= 128 * line ? LOAD(T, x + k + i) : (vec)0;
        STORE_LANES(part, given + i);
        total += part;
      }
      arranged[128 + span] = lane_sum(total);
    }
    EACH(i, 128) arranged[i] = given[PLACE(i / 16, i % 16)] * UNIT(i / 16);
  }
}
#endif

#ifdef KERNEL_few_rows
// A table's scales are read one at a time, while the look-ups keep the vector units busy.
#if HAS_TABLE
#define FACTOR(quarter) scale_at(weight, START_OF(COLUMN(n + j)) + k + quarter * 32 / SPAN * SPAN)
#else
#define FACTOR(quarter) factors[quarter * 32 / SPAN][j]
#endif

// A line of x does not fit the registers, and would otherwise be copied to the stack.
#ifdef __x86_64__
#define RELOAD_X __asm__ volatile("" ::: "memory")
#else
#define RELOAD_X
#endif

// A work-item multiplies ROWS rows by eight columns. Rows past the last repeat it.
ENTRY few_rows(WEIGHT_PARAMETERS, OUT(T, out), IN(MATH, x), IN(T, plain_x), IN(T, bias), int rows,
               Extent row_tiles, int lines) {
  OPEN_WEIGHT;
  OPEN_TABLE;
  uint tile = get_global_id(0);
  int first_row = peel(&tile, row_tiles) * ROWS, n = tile * COLUMNS;
  vec sums[COLUMNS][ROWS];
  Columns totals[ROWS];
  global const float* row[ROWS];
  EACH(r, ROWS) {
    row[r] = x + x_offset + (long)min(first_row + r, rows - 1) * lines * ARRANGED;
    totals[r] = 0;
    EACH(j, COLUMNS) sums[j][r] = 0;
  }
  for (int line = 0; line < lines; ++line) {
    int k = LINE_START(line);
    float factors[SPANS][COLUMNS];
    EACH(span, SPANS * !HAS_TABLE) {
      Scales scales = load_scales(weight, n, k + span * SPAN);
      vstore8(scales.factors, 0, factors[span]);
      EACH(r, ROWS * HAS_ZEROS) totals[r] += scales.zeros * row[r][128 + span];
    }
    fetch_ahead(weight, n, k);
    _Pragma("nounroll") for (int j = 0; j < COLUMNS; ++j) {
      RELOAD_X;
      Line levels = load_line(weight, COLUMN(n + j), k);
      vec dots[ROWS];
      EACH(step, 8) {
        vec decoded = decode_line(levels, step, table);
        EACH(r, ROWS) {
          vec given = vload16(step, row[r]);
          dots[r] = step ? given * decoded + dots[r] : given * decoded;
        }
      }
      vec factor = (float4)(FACTOR(0), FACTOR(1), FACTOR(2), FACTOR(3)).BY_QUARTER;
      EACH(r, ROWS) sums[j][r] += SCALES_COLUMNS ? dots[r] : dots[r] * factor;
    }
    EACH(r, ROWS) row[r] += ARRANGED;
  }
  _Pragma("nounroll") for (int r = 0; r < ROWS && first_row + r < rows; ++r) {
    EACH(j, COLUMNS) LANE(float, totals[r], j) += lane_sum(sums[j][r]);
    global BITS(T)* to = out + out_offset + (long)(first_row + r) * width;
    totals[r] =
        mended(weight, plain_x + plain_x_offset + (long)(first_row + r) * depth, n, totals[r]);
    finish(weight, to, bias, bias_offset, n, totals[r]);
  }
}
#endif
