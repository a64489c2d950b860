// A team normalises one contiguous row. Unless it is CENTERED, this is RMS norm.
#include "common/quotient.cl"
#include "common/rows.cl"

#define PARAMETERS \
  IN(T, x), IN(PARAMETER, weight), OUT(STATISTIC, means), OUT(STATISTIC, rstds), TeamRows rows

// A parameter stays in its stored form until it is used, so that nothing waits for its load.
typedef WIDE(BITS(PARAMETER)) Stored;
#define STORED(p, first, absent) \
  (p ? FETCH(PARAMETER, p, first) : JOIN(PARAMETER, _encode)(WIDE, (vec)absent))

#ifdef KERNEL_layer_norm
INLINE vec squared(vec x) { return x * x; }
INLINE vec affine(vec x, Stored weight, Stored bias) {
  return x * DECODE(PARAMETER, weight) + DECODE(PARAMETER, bias);
}
#define BIAS(first) STORED((CENTERED ? bias : 0), first, -0.0f)

ENTRY layer_norm(PARAMETERS, IN(PARAMETER, bias), OUT(T, y), scalar eps) {
  JOIN_ROW(rows);
  OPEN(x), OPEN(weight), OPEN(bias), OPEN(y);
  Stored scale = STORED(weight, 0, 1), shift = BIAS(0);
  vec held = TAKE(T, x, 0);
  scalar mean = 0;
#if CENTERED
  mean = CHUNK_SUM(0, held);
  EACH_LATER_CHUNK(first) mean += CHUNK_SUM(first, TAKE(T, x, first));
  mean = divided_real(ROW_SUM(mean), rows.length);
#endif
  scalar squares = CHUNK_SUM(0, squared(held - mean));
  EACH_LATER_CHUNK(first) squares += CHUNK_SUM(first, squared(TAKE(T, x, first) - mean));
  scalar rstd = 1 / sqrt(ROW_SUM(squares) / rows.length + eps);
  GIVE(T, y, 0, affine((held - mean) * rstd, scale, shift));
  EACH_LATER_CHUNK(first) {
    scale = STORED(weight, first, 1), shift = BIAS(first);
    GIVE(T, y, first, affine((TAKE(T, x, first) - mean) * rstd, scale, shift));
  }
  if (team.member == 0 && row.busy) {
    if (CENTERED) PUT(STATISTIC, means + means_offset + team.row, mean);
    PUT(STATISTIC, rstds + rstds_offset + team.row, rstd);
  }
}
#endif

#ifdef KERNEL_layer_norm_backward
// Declares a chunk's `deviation` and its weighted gradient, `grad`.
#define TAKE_CHUNK(first)                   \
  Stored scale = STORED(weight, first, 1);  \
  vec deviation = TAKE(T, x, first) - mean; \
  vec grad = TAKE(T, dy, first) * DECODE(PARAMETER, scale)

ENTRY layer_norm_backward(PARAMETERS, IN(T, dy), OUT(T, dx)) {
  JOIN_ROW(rows);
  OPEN(x), OPEN(weight), OPEN(dy), OPEN(dx);
  long index = min(team.row, rows.count - 1);
  scalar mean = CENTERED ? GET(STATISTIC, means + means_offset + index) : 0;
  scalar rstd = GET(STATISTIC, rstds + rstds_offset + index);
  TAKE_CHUNK(0);
  scalar sum = CHUNK_SUM(0, grad), along_x = CHUNK_SUM(0, grad * deviation);
  EACH_LATER_CHUNK(first) {
    TAKE_CHUNK(first);
    sum += CHUNK_SUM(first, grad), along_x += CHUNK_SUM(first, grad * deviation);
  }
  scalar shift = CENTERED ? ROW_SUM(sum) / rows.length : 0;
  scalar slope = ROW_SUM(along_x) / rows.length * rstd * rstd;
  GIVE(T, dx, 0, (grad - shift - deviation * slope) * rstd);
  EACH_LATER_CHUNK(first) {
    TAKE_CHUNK(first);
    GIVE(T, dx, first, (grad - shift - deviation * slope) * rstd);
  }
}
#endif
