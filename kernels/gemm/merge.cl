// A work-item adds up the splits of k for one vector of the result.
#include "gemm/problem.cl"

ENTRY_APART(gemm_merge, (PARAMETERS, Extent vectors, Extent rows, uint items),
            (ARGUMENTS, vectors, rows, items)) {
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
