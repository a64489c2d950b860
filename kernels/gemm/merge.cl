// The second pass of a split-k matmul. A work-item adds up the splits for one vector of the result.
#include "gemm/problem.cl"

// PoCL would compile this three times if it were in the kernel.
COLD void merge(const Gemm* problem, global BITS(RESULT) * out, global const BITS(RESULT) * addend,
                global const BITS(RESULT) * other, global BITS(RESULT) * kept,
                global const scalar* partials, scalar alpha, scalar beta, uint batch, int m,
                int n) {
  uint splits = problem->splits.size;
  vec sum = 0;
  for (uint split = 0; split < splits; ++split) {
    sum += LOAD(MATH, partials + partial_at(problem, batch * splits + split, m, n));
  }
  const Result to = result_of(problem, batch, out, addend, other, kept, alpha, beta);
  store_row(problem, to, m, columns_at(problem, n, LANES), sum);
}

ENTRY gemm_merge(Gemm problem, IN(T, a), IN(T, b), OUT(RESULT, out), IN(RESULT, addend),
                 IN(RESULT, other), OUT(RESULT, kept), OUT(MATH, partials), scalar alpha,
                 scalar beta, Extent vectors, Extent rows, uint items) {
  uint batch = get_global_id(0);
  if (batch >= items) return;
  int n = peel(&batch, vectors) * LANES, m = peel(&batch, rows);
  if (left_in(&problem.n, n) <= 0) return;
  merge(&problem, out, addend, other, kept, partials, alpha, beta, batch, m, n);
}
