// Layer norm and RMS norm. A team normalises one contiguous row, and each of its work-items keeps
// a vector of the row's first chunk in registers; see common/rows.cl.
//
// The host defines:
//   PARAMETER, STATISTIC   the dtypes of the weight and the bias, and of `means` and `rstds`
//   CENTERED               whether the mean is subtracted, as in layer norm
#include "common/quotient.cl"
#include "common/rows.cl"

// A parameter stays in its stored form until it is used, so that nothing waits for its load.
typedef WIDE(BITS(PARAMETER)) Stored;

INLINE Stored stored(Row row, global const BITS(PARAMETER) * p, long first, scalar absent) {
  return p ? CHUNK_BITS(PARAMETER, row, p, first) : JOIN(PARAMETER, _encode)(WIDE, (vec)absent);
}

INLINE vec squared(vec x) { return x * x; }
INLINE vec affine(vec x, Stored weight, Stored bias) {
  return x * DECODE(PARAMETER, weight) + DECODE(PARAMETER, bias);
}

ENTRY layer_norm(IN(T, x), IN(PARAMETER, weight), OUT(STATISTIC, means), OUT(STATISTIC, rstds),
                 TeamRows rows, IN(PARAMETER, bias), OUT(T, y), scalar eps) {
  local scalar scratch[GROUP], stage[STAGE_SIZE];
  const Row row = row_of(rows, scratch, stage);
  bias = CENTERED ? bias : 0;
  Stored scale = stored(row, weight, 0, 1), shift = stored(row, bias, 0, -0.0f);
  vec held = READ_CHUNK(T, row, x, 0);
  scalar mean = 0;
#if CENTERED
  mean = chunk_sum(row, 0, held);
  EACH_LATER_CHUNK(first, row) mean += chunk_sum(row, first, READ_CHUNK(T, row, x, first));
  mean = divided_real(row_sum(row, mean), rows.length);
#endif
  scalar squares = chunk_sum(row, 0, squared(held - mean));
  EACH_LATER_CHUNK(first, row)
    squares += chunk_sum(row, first, squared(READ_CHUNK(T, row, x, first) - mean));
  scalar rstd = 1 / sqrt(row_sum(row, squares) / rows.length + eps);
  WRITE_CHUNK(T, row, y, 0, affine((held - mean) * rstd, scale, shift));
  EACH_LATER_CHUNK(first, row) {
    scale = stored(row, weight, first, 1), shift = stored(row, bias, first, -0.0f);
    vec later = READ_CHUNK(T, row, x, first);
    WRITE_CHUNK(T, row, y, first, affine((later - mean) * rstd, scale, shift));
  }
  if (row.team.member == 0 && row.busy) {
    if (CENTERED) PUT(STATISTIC, means + row.team.row, mean);
    PUT(STATISTIC, rstds + row.team.row, rstd);
  }
}

// A member's share of a chunk: x less its mean, and the gradient times the weight.
typedef struct {
  vec deviation, grad;
} Chunk;

TOGETHER Chunk chunk_at(Row row, long first, global const BITS(T) * x, scalar mean,
                        global const BITS(T) * dy, global const BITS(PARAMETER) * weight) {
  Stored scale = stored(row, weight, first, 1);
  Chunk chunk = {READ_CHUNK(T, row, x, first) - mean,
                 READ_CHUNK(T, row, dy, first) * DECODE(PARAMETER, scale)};
  return chunk;
}

ENTRY layer_norm_backward(IN(T, x), IN(PARAMETER, weight), IN(STATISTIC, means),
                          IN(STATISTIC, rstds), TeamRows rows, IN(T, dy), OUT(T, dx)) {
  local scalar scratch[GROUP], stage[STAGE_SIZE];
  const Row row = row_of(rows, scratch, stage);
  scalar mean = CENTERED ? GET(STATISTIC, means + row.index) : 0;
  scalar rstd = GET(STATISTIC, rstds + row.index);
  Chunk held = chunk_at(row, 0, x, mean, dy, weight);
  scalar sum = chunk_sum(row, 0, held.grad),
         along_x = chunk_sum(row, 0, held.grad * held.deviation);
  EACH_LATER_CHUNK(first, row) {
    Chunk later = chunk_at(row, first, x, mean, dy, weight);
    sum += chunk_sum(row, first, later.grad);
    along_x += chunk_sum(row, first, later.grad * later.deviation);
  }
  scalar shift = CENTERED ? row_sum(row, sum) / rows.length : 0;
  scalar slope = row_sum(row, along_x) / rows.length * rstd * rstd;
  WRITE_CHUNK(T, row, dx, 0, (held.grad - shift - held.deviation * slope) * rstd);
  EACH_LATER_CHUNK(first, row) {
    Chunk later = chunk_at(row, first, x, mean, dy, weight);
    WRITE_CHUNK(T, row, dx, first, (later.grad - shift - later.deviation * slope) * rstd);
  }
}
