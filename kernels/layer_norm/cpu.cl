// A work-item normalises one contiguous row. Without a tensor of means, this is RMS norm.
#include "common/long_sum.cl"
#include "common/quotient.cl"
#include "common/team.cl"

#define PARAMETERS \
  IN(T, x), IN(PARAMETER, weight), OUT(STATISTIC, means), OUT(STATISTIC, rstds), long width

#define START_ROW                         \
  JOIN_TEAM(1);                           \
  OPEN(weight), OPEN(means), OPEN(rstds); \
  x += x_offset + team.row * width

#define AT(TYPE, row, i) READ(TYPE, row + (i), 1, width - (i))
#define WEIGHT(i) (weight ? AT(PARAMETER, weight, i) : (vec)1)

#ifdef KERNEL_layer_norm
ENTRY layer_norm(PARAMETERS, IN(PARAMETER, bias), OUT(T, y), scalar eps) {
  START_ROW;
  OPEN(bias);
  y += y_offset + team.row * width;
  LongSum sum = empty_sum(), squares = sum;
  if (means)
    EACH_VECTOR(i, width) add_to(&sum, only_first(width - i, AT(T, x, i)));
  scalar mean = divided_real(lane_sum(total_of(sum)), max(width, 1L));
  EACH_VECTOR(i, width) {
    vec deviation = only_first(width - i, AT(T, x, i) - mean);
    add_to(&squares, deviation * deviation);
  }
  scalar rstd = 1 / sqrt(lane_sum(total_of(squares)) / width + eps);
  EACH_VECTOR(i, width) {
    vec scaled = (AT(T, x, i) - mean) * rstd * WEIGHT(i);
    WRITE(T, y + i, 1, width - i, bias ? scaled + AT(PARAMETER, bias, i) : scaled);
  }
  if (means) PUT(STATISTIC, means + team.row, mean);
  PUT(STATISTIC, rstds + team.row, rstd);
}
#endif

#ifdef KERNEL_layer_norm_backward
ENTRY layer_norm_backward(PARAMETERS, IN(T, dy), OUT(T, dx)) {
  START_ROW;
  dy += dy_offset + team.row * width;
  dx += dx_offset + team.row * width;
  scalar mean = means ? GET(STATISTIC, means + team.row) : 0;
  scalar rstd = GET(STATISTIC, rstds + team.row);
  LongSum sum = empty_sum(), along_x = sum;
  EACH_VECTOR(i, width) {
    vec grad = AT(T, dy, i) * WEIGHT(i);
    add_to(&sum, only_first(width - i, grad));
    add_to(&along_x, only_first(width - i, grad * (AT(T, x, i) - mean)));
  }
  scalar shift = means ? lane_sum(total_of(sum)) / width : 0;
  scalar slope = lane_sum(total_of(along_x)) / width * rstd * rstd;
  EACH_VECTOR(i, width) {
    vec grad = AT(T, dy, i) * WEIGHT(i);  // rounded as above, so that its mean cancels
    WRITE(T, dx + i, 1, width - i, (grad - shift - (AT(T, x, i) - mean) * slope) * rstd);
  }
}
#endif
