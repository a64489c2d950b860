// A work-item computes one element.
#include "common/types.cl"

// `start` and `step` each come with the residue that rounding them left.
ENTRY arange(OUT(T, out), long count, scalar start, scalar step, scalar start_residue,
             scalar step_residue) {
  long i = get_global_id(0);
  if (i >= count) return;
#if FLOATING
  scalar n = i, n_residue = i - (long)n;
  scalar value = fma(n, step, start) + (n_residue * step + n * step_residue + start_residue);
#else
  scalar value = start + (scalar)i * step;
#endif
  PUT(T, out + i, value);
}
