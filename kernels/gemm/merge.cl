// A work-item adds up the splits of k for one vector of the result.
#include "gemm/problem.cl"

#define GEMM_MERGE_PARAMETERS PARAMETERS, Extent vectors, Extent rows, uint items
#define GEMM_MERGE_ARGUMENTS ARGUMENTS, vectors, rows, items
ENTRY_APART(gemm_merge, GEMM_MERGE_PARAMETERS, GEMM_MERGE_ARGUMENTS) {
  uint batch = ITEM, splits = problem.splits.size;
  if (batch >= items) return;
  int n = peel(&batch, vectors) * LANES, m = peel(&batch, rows);
  OPEN(partials);
  OPEN_RESULT(batch);
  vec sum = 0;
  for (uint split = 0; split < splits; ++split) {
    sum += LOAD(MATH, partials + partial_at(&problem, batch * splits + split, m, n));
  }
  store_row(&problem, RESULTS, m, columns_at(&problem, n, LANES), sum, alpha, beta);
}
