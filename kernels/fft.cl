// Fourier transforms along the middle of contiguous complex [outer, length, inner] tensors.
#include "common/extent.cl"
#include "common/number.cl"

#ifdef KERNEL_roots_of_unity
ENTRY roots_of_unity(OUT(T, roots), long count) {
  long k = get_global_id(0);
  if (k >= count) return;
  real half_turns = (real)(2 * (2 * k > count ? k - count : k)) / count;
  roots[roots_offset + k] = (vec)(cospi(half_turns), -sinpi(half_turns));
}
#endif

#ifdef KERNEL_fft_pass
INLINE void butterfly(vec* a, vec* b) {
  vec difference = *a - *b;
  *a += *b, *b = difference;
}

// Of the four elements that lie `step` apart.
INLINE void transform4(vec* v, int step) {
  butterfly(v, v + 2 * step), butterfly(v + step, v + 3 * step);
  vec a = v[0], b = v[step], c = v[2 * step], d = over_i(v[3 * step]);
  v[0] = a + b, v[step] = c + d, v[2 * step] = a - b, v[3 * step] = c - d;
}

// One of Stockham's passes, which joins RADIX transforms of size `done`. A work-item does one small
// transform in registers. The inverse is the conjugate of the conjugate's transform.
ENTRY fft_pass(OUT(T, out), IN(T, in), IN(T, roots), Extent inner, Extent done, Extent left,
               Extent items, long forward, scalar scale) {
  uint outer = get_global_id(0);
  if (outer >= items.size) return;
  long line = peel(&outer, inner), k = peel(&outer, done), block = peel(&outer, left);
  long part = (long)done.size * left.size;
  line += outer * part * RADIX * inner.size;
  OPEN(roots), in += in_offset + line, out += out_offset + line;
  vec v[RADIX], result[RADIX], flip = (vec)((real)1, (real)(forward ? 1 : -1));
  UNROLL for (int r = 0; r < RADIX; ++r) {
    v[r] = in[(block * done.size + k + r * part) * inner.size] * flip;
    if (r && k) v[r] = times(v[r], roots[r * k * left.size]);
  }
#if RADIX == 2
  result[0] = v[0] + v[1], result[1] = v[0] - v[1];
#elif RADIX == 4
  transform4(v, 1);
  UNROLL for (int r = 0; r < 4; ++r) result[r] = v[r];
#elif RADIX == 8
  transform4(v, 2), transform4(v + 1, 2);
  v[3] = (v[3] + over_i(v[3])) * K(0.70710678118654752440), v[5] = over_i(v[5]);
  v[7] = (over_i(v[7]) - v[7]) * K(0.70710678118654752440);
  UNROLL for (int r = 0; r < 4; ++r) result[r] = v[2 * r] + v[2 * r + 1],
                                     result[r + 4] = v[2 * r] - v[2 * r + 1];
#else
  UNROLL for (int q = 0; q < RADIX; ++q) {
    result[q] = v[0];
    UNROLL for (int r = 1; r < RADIX; ++r) result[q] +=
        q ? times(v[r], roots[q * r % RADIX * part]) : v[r];
  }
#endif
  UNROLL for (int r = 0; r < RADIX; ++r) {
    out[((block * RADIX + r) * done.size + k) * inner.size] = result[r] * flip * scale.x;
  }
}
#endif
