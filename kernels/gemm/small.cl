// Many matmuls of small matrices, for which tiles would be mostly padding. gpu: a work-item
// computes one element. cpu: it computes one matmul, a vector of columns at a time.
//
// The host defines:
//   DEEPEST   the largest k
#include "gemm/problem.cl"

enum { ROWS = CPU_SCHEDULE ? 8 : 1 };

ENTRY gemm_small(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                 IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                 scalar beta, Extent columns, Extent rows, uint items) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int left = peel(&batch, columns), top = peel(&batch, rows);
  int right = CPU_SCHEDULE ? problem.n.size : left + 1;
  int bottom = CPU_SCHEDULE ? problem.m.size : top + 1;
  a += problem.a.base + batch * problem.a.batch_stride;
  b += problem.b.base + batch * problem.b.batch_stride;
  const Result to = result_of(&problem, batch, out, addend, 0, 0, alpha, beta);
  const int across = problem.b.outer[0].x;
  const int4 down_result = problem.result_m[0], across_result = problem.result_n[0];
  for (int n = left; n < right; n += LANES) {
    vec held[CPU_SCHEDULE ? DEEPEST : 1];
    for (int k = 0; CPU_SCHEDULE && k < problem.k.size; ++k)
      held[k] = READ(T, b + k * problem.b.depth[0].x + n * across, across, right - n);
    for (int m = top; m < bottom; m += ROWS) {
      vec sums[ROWS];
      global const BITS(T) * lines[ROWS];
      EACH(i, ROWS) sums[i] = 0, lines[i] = a + min(m + i, bottom - 1) * problem.a.outer[0].x;
      for (long k = 0; k < problem.k.size; ++k) {
        vec row = CPU_SCHEDULE ? held[k] : GET(T, b + k * problem.b.depth[0].x + n * across);
        EACH(i, ROWS) sums[i] += GET(T, lines[i] + k * problem.a.depth[0].x) * row;
      }
      EACH(i, ROWS) {
        if (m + i >= bottom) continue;
        int4 at = (m + i) * down_result + n * across_result;
        vec sum = alpha * sums[i];
        if (beta != 0) sum += beta * READ(RESULT, to.addend + at.y, across_result.y, right - n);
        WRITE(RESULT, to.out + at.x, across_result.x, right - n, sum);
      }
    }
  }
}
