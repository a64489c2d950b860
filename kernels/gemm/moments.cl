// A norm's statistics, begun while a convolution's result is still in the cache. That is a dense
// matrix with a row for each pixel. Each run of MOMENT_ROWS rows leaves two rows in `moments`: its
// columns' means, and their variances. No tile's size enters them, so all tiles give the same bits.
//
// The host defines:
//   RESULT   the dtype of the result
#include "common/extent.cl"

// For a vector of columns from `n` on. Distances from the first row cancel little.
INLINE void put_moments(global const BITS(RESULT) * out, global scalar* moments, long run,
                        int columns, int n) {
  out += run * MOMENT_ROWS * columns + n;
  vec first = LOAD(RESULT, out), sum = 0, squares = 0;
  _Pragma("unroll 16") for (int row = 0; row < MOMENT_ROWS; ++row) {
    vec x = LOAD(RESULT, out + row * columns) - first;
    sum += x, squares = fma(x, x, squares);
  }
  const vec share = (scalar)1 / MOMENT_ROWS, mean = sum * share;
  moments += 2 * run * columns + n;
  STORE(MATH, moments, fma(sum, share, first));
  STORE(MATH, moments + columns, fma(-mean, mean, squares * share));
}

// For a result whose own kernel could not take them.
ENTRY take_moments(IN(RESULT, out), OUT(MATH, moments), Extent vectors, uint items) {
  uint run = get_global_id(0);
  if (run >= items) return;
  int n = peel(&run, vectors) * LANES;
  put_moments(out, moments, run, vectors.size * LANES, n);
}
