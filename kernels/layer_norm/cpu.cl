// Layer norm, or without a tensor of means RMS norm. A work-item normalises one contiguous row.
//
// The host defines:
//   PARAMETER, STATISTIC   the dtypes of the weight and the bias, and of `means` and `rstds`
#include "common/long_sum.cl"
#include "common/quotient.cl"
#include "common/team.cl"

INLINE vec weight_at(global const BITS(PARAMETER) * weight, long i, long width) {
  return weight ? READ(PARAMETER, weight + i, 1, width - i) : (vec)1;
}

ENTRY layer_norm(IN(T, x), IN(PARAMETER, weight), OUT(STATISTIC, means), OUT(STATISTIC, rstds),
                 long width, IN(PARAMETER, bias), OUT(T, y), scalar eps) {
  long row = get_global_id(0);
  x += row * width, y += row * width;
  LongSum sum = empty_sum(), squares = sum;
  for (long i = 0; means && i < width; i += LANES)
    add_to(&sum, only_first(width - i, READ(T, x + i, 1, width - i)));
  scalar mean = divided_real(lane_sum(total_of(sum)), max(width, 1L));
  for (long i = 0; i < width; i += LANES) {
    vec deviation = only_first(width - i, READ(T, x + i, 1, width - i) - mean);
    add_to(&squares, deviation * deviation);
  }
  scalar rstd = 1 / sqrt(lane_sum(total_of(squares)) / width + eps);
  for (long i = 0; i < width; i += LANES) {
    vec scaled = (READ(T, x + i, 1, width - i) - mean) * rstd * weight_at(weight, i, width);
    WRITE(T, y + i, 1, width - i, bias ? scaled + READ(PARAMETER, bias + i, 1, width - i) : scaled);
  }
  if (means) PUT(STATISTIC, means + row, mean);
  PUT(STATISTIC, rstds + row, rstd);
}

ENTRY layer_norm_backward(IN(T, x), IN(PARAMETER, weight), IN(STATISTIC, means),
                          IN(STATISTIC, rstds), long width, IN(T, dy), OUT(T, dx)) {
  long row = get_global_id(0);
  x += row * width, dy += row * width, dx += row * width;
  scalar mean = means ? GET(STATISTIC, means + row) : 0, rstd = GET(STATISTIC, rstds + row);
  LongSum sum = empty_sum(), along_x = sum;
  for (long i = 0; i < width; i += LANES) {
    vec grad = READ(T, dy + i, 1, width - i) * weight_at(weight, i, width);
    add_to(&sum, only_first(width - i, grad));
    add_to(&along_x, only_first(width - i, grad * (READ(T, x + i, 1, width - i) - mean)));
  }
  scalar shift = means ? lane_sum(total_of(sum)) / width : 0;
  scalar slope = lane_sum(total_of(along_x)) / width * rstd * rstd;
  for (long i = 0; i < width; i += LANES) {
    // It is rounded as above, so that its mean cancels.
    vec grad = READ(T, dy + i, 1, width - i) * weight_at(weight, i, width);
    vec deviation = READ(T, x + i, 1, width - i) - mean;
    WRITE(T, dx + i, 1, width - i, (grad - shift - deviation * slope) * rstd);
  }
}
