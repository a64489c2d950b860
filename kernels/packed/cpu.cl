// A few rows of x times a packed weight, under the cpu schedule.
//
// A line is 128 levels of a column, which are decoded in eight steps of 16 lanes. Rather than put
// them in order, x is put in theirs. The format gives:
//   load_line(), decode_line()   Past the column's end, they repeat some of its levels.
//   PLACE(step, lane)            Which of the line's levels that is.
//   BY_QUARTER                   A swizzle that gives each lane the quarter of the line that it is
//   in. load_scales()
#include "common/team.cl"

#ifdef KERNEL_arrange
// A work-item puts one row in that order, and fills its last line with zeros.
ENTRY arrange(OUT(MATH, arranged), IN(T, x), int depth, int lines) {
  long row = get_global_id(0);
  x += x_offset + row * depth, arranged += arranged_offset + row * lines * 128;
  for (int line = 0; line < lines; ++line) {
    float given[128];
    for (int i = 0, k = 128 * line; i < 128; i += LANES)
      STORE_LANES(k + i < depth ? LOAD(T, x + k + i) : (vec)0, given + i);
    for (uint i = 0; i < 128; ++i) arranged[128L * line + i] = given[PLACE(i / 16, i % 16)];
  }
}
#endif

#ifdef KERNEL_few_rows
// Column j's member of the Scales of each quarter, for each lane.
#define OF_QUARTER(i, member, j) LANE(float, scales[i * 32 / SPAN].member, j)
#define OF_LANES(member, j)                                                               \
  ((float4)(OF_QUARTER(0, member, j), OF_QUARTER(1, member, j), OF_QUARTER(2, member, j), \
            OF_QUARTER(3, member, j)))                                                    \
      .BY_QUARTER

// A work-item multiplies ROWS rows by four columns. Rows past the last repeat it.
ENTRY few_rows(WEIGHT_PARAMETERS, OUT(T, out), IN(MATH, x), IN(T, bias), int rows, Extent row_tiles,
               int lines) {
  OPEN_WEIGHT;
  OPEN_TABLE;
  uint tile = get_global_id(0);
  int first_row = peel(&tile, row_tiles) * ROWS, n = tile * COLUMNS;
  vec sums[ROWS][COLUMNS];
  global const float* row[ROWS];
  EACH(r, ROWS) {
    row[r] = x + x_offset + (long)min(first_row + r, rows - 1) * lines * 128;
    EACH(j, COLUMNS) sums[r][j] = 0;
  }
  for (int k = 0; k < depth; k += 128) {
    Scales scales[128 / SPAN];
    EACH(i, 128 / SPAN) scales[i] = load_scales(weight, n, min(k + i * SPAN, depth - 1));
    vec totals[ROWS];
    EACH(r, ROWS) {
      totals[r] = 0;
      EACH(step, 8 * HAS_ZEROS) totals[r] += vload16(step, row[r] + k);
    }
    EACH(j, COLUMNS) {
      Line line = load_line(weight, COLUMN(n + j), k);
      vec dots[ROWS];
      EACH(step, 8) {
        vec levels = decode_line(line, step, table);
        EACH(r, ROWS) {
          vec given = vload16(step, row[r] + k);
          dots[r] = step ? dots[r] + given * levels : given * levels;
        }
      }
      EACH(r, ROWS) {
        sums[r][j] += dots[r] * OF_LANES(factors, j);
        if (HAS_ZEROS) sums[r][j] += totals[r] * OF_LANES(zeros, j);
      }
    }
  }
  EACH(r, ROWS) {
    if (first_row + r >= rows) continue;
    float4 totals = (float4)(lane_sum(sums[r][0]), lane_sum(sums[r][1]), lane_sum(sums[r][2]),
                             lane_sum(sums[r][3]));
    finish(weight, out + out_offset + (long)(first_row + r) * width, bias, bias_offset, n, totals);
  }
}
#endif
