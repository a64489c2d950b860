// Transposes eight vectors of eight in registers, in three rounds of two-vector shuffles.
#include "common/types.cl"

INLINE void transpose8(vec v[8]) {
  vec pairs[8], quads[8];
  UNROLL for (int i = 0; i < 8; i += 2) {
    vec a = v[i], b = v[i + 1];
    pairs[i] = (vec)(a.s0, b.s0, a.s1, b.s1, a.s4, b.s4, a.s5, b.s5);
    pairs[i + 1] = (vec)(a.s2, b.s2, a.s3, b.s3, a.s6, b.s6, a.s7, b.s7);
  }
  UNROLL for (int i = 0; i < 4; ++i) {
    vec a = pairs[i / 2 * 4 + i % 2], b = pairs[i / 2 * 4 + i % 2 + 2];
    quads[2 * i] = (vec)(a.s01, b.s01, a.s45, b.s45);
    quads[2 * i + 1] = (vec)(a.s23, b.s23, a.s67, b.s67);
  }
  UNROLL for (int i = 0; i < 4; ++i) {
    v[i] = (vec)(quads[i].lo, quads[i + 4].lo);
    v[i + 4] = (vec)(quads[i].hi, quads[i + 4].hi);
  }
}
