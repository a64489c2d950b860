// A team normalises one contiguous row. Without a tensor of means, this is RMS norm.
#include "common/team.cl"

#define PARAMETERS                                                                          \
  IN(T, x), IN(PARAMETER, weight), OUT(STATISTIC, means), OUT(STATISTIC, rstds), long rows, \
      long width, int members

// Declares `length`, which is 0 for a team with no row.
#define START_ROW                            \
  JOIN_TEAM(members);                        \
  OPEN(weight), OPEN(means), OPEN(rstds);    \
  long length = team.row < rows ? width : 0; \
  x += x_offset + team.row * width

#define AT(TYPE, row, i) READ(TYPE, row + (i), 1, length - (i))
#define WEIGHT(i) (weight ? AT(PARAMETER, weight, i) : (vec)1)

#ifdef KERNEL_layer_norm
ENTRY layer_norm(PARAMETERS, IN(PARAMETER, bias), OUT(T, y), scalar eps) {
  START_ROW;
  OPEN(bias);
  y += y_offset + team.row * width;
  vec sum = 0, squares = 0;
  if (means)
    EACH_VECTOR(i, length) sum += only_first(length - i, AT(T, x, i));
  scalar mean = team_sum(team, sum) / max(width, 1L);
  EACH_VECTOR(i, length) {
    vec deviation = only_first(length - i, AT(T, x, i) - mean);
    squares += deviation * deviation;
  }
  scalar rstd = 1 / sqrt(team_sum(team, squares) / width + eps);
  EACH_VECTOR(i, length) {
    vec scaled = (AT(T, x, i) - mean) * rstd * WEIGHT(i);
    WRITE(T, y + i, 1, length - i, bias ? scaled + AT(PARAMETER, bias, i) : scaled);
  }
  if (team.member == 0 && team.row < rows) {
    if (means) PUT(STATISTIC, means + team.row, mean);
    PUT(STATISTIC, rstds + team.row, rstd);
  }
}
#endif

#ifdef KERNEL_layer_norm_backward
ENTRY layer_norm_backward(PARAMETERS, IN(T, dy), OUT(T, dx)) {
  START_ROW;
  dy += dy_offset + team.row * width;
  dx += dx_offset + team.row * width;
  scalar mean = means && length ? GET(STATISTIC, means + team.row) : 0;
  scalar rstd = length ? GET(STATISTIC, rstds + team.row) : 0;
  vec sum = 0, along_x = 0;
  EACH_VECTOR(i, length) {
    vec grad = AT(T, dy, i) * WEIGHT(i);
    sum += only_first(length - i, grad);
    along_x += only_first(length - i, grad * (AT(T, x, i) - mean));
  }
  scalar shift = team_sum(team, means ? sum : (vec)0) / width;
  scalar slope = team_sum(team, along_x) / width * rstd * rstd;
  EACH_VECTOR(i, length) {
    vec grad = AT(T, dy, i) * WEIGHT(i) - shift - (AT(T, x, i) - mean) * slope;
    WRITE(T, dx + i, 1, length - i, grad * rstd);
  }
}
#endif
