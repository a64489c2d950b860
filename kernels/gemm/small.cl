// Many products of small matrices, for which tiles would be mostly padding. gpu: a work-item
// computes one element. cpu: it computes one product, a vector of columns at a time.
#include "gemm/problem.cl"

#define ROWS (CPU_SCHEDULE ? 8 : 1)

ENTRY gemm_small(PARAMETERS, Extent columns, Extent rows, uint items) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int left = peel(&batch, columns), top = peel(&batch, rows);
  int right = CPU_SCHEDULE ? problem.n.size : left + 1;
  int bottom = CPU_SCHEDULE ? problem.m.size : top + 1;
  a += a_offset + problem.a.base + batch * problem.a.batch_stride;
  b += b_offset + problem.b.base + batch * problem.b.batch_stride;
  OPEN_RESULT(batch);
  const int across = problem.b.outer[0].x;
  const int4 down_result = problem.result_m[0], across_result = problem.result_n[0];
  for (int n = left; n < right; n += LANES) {
#define ROW_OF_B(k) READ(T, b + (k) * problem.b.depth[0].x + n * across, across, right - n)
#if CPU_SCHEDULE
    vec held[DEEPEST];
    for (int k = 0; k < problem.k.size; ++k) held[k] = ROW_OF_B(k);
#undef ROW_OF_B
#define ROW_OF_B(k) held[k]
#endif
    for (int m = top; m < bottom; m += ROWS) {
      vec sums[ROWS];
      global const BITS(T) * lines[ROWS];
      EACH(i, ROWS) sums[i] = 0, lines[i] = a + min(m + i, bottom - 1) * problem.a.outer[0].x;
      for (long k = 0; k < problem.k.size; ++k) {
        EACH(i, ROWS) sums[i] += GET(T, lines[i] + k * problem.a.depth[0].x) * ROW_OF_B(k);
      }
      EACH(i, ROWS) {
        if (m + i >= bottom) continue;
        int4 at = (m + i) * down_result + n * across_result;
        vec sum = alpha * sums[i];
        if (beta != 0) sum += beta * READ(RESULT, addend + at.y, across_result.y, right - n);
        WRITE(RESULT, out + at.x, across_result.x, right - n, sum);
      }
    }
  }
}
