// GPTQ's format. A word of `levels` holds eight rows of one column, and a word of `zeros` eight
// columns of one group. `groups` has each row's group, and a weight is (level - zero - 1) * scale.
// The width is a multiple of eight, and every tensor is aligned.
// Words run across the columns, and not down them as in the other formats, so it has kernels of its
// own: gptq_gpu.cl, gptq_cpu.cl and gptq_unpack.cl.
//
// The host defines:
//   SCALES, INDEX   the dtypes of the scales and of `groups`
#include "common/extent.cl"
#include "common/faults.cl"

typedef struct {
  global const int *levels, *zeros;
  global const BITS(SCALES) * scales;
  long width;
} Weight;

// These give a vector of columns, from n on.
INLINE ints load_words(Weight weight, long word, int n) {
  return LOAD_VECTOR(i32, weight.levels + word * weight.width + n);
}

INLINE vec load_scales(Weight weight, long group, int n) {
  return LOAD(SCALES, weight.scales + group * weight.width + n);
}

INLINE vec load_zeros(Weight weight, long group, int n) {
  ints word = weight.zeros[(group * weight.width + n) >> 3];
  return TO_VEC((word >> 4 * ((n & 7) + IOTA) & 15) + 1);
}

// Row i of those words, which belongs to this group.
INLINE vec dequantized(Weight weight, ints words, int i, long group, int n) {
  return load_scales(weight, group, n) *
         (TO_VEC(words >> 4 * i & 15) - load_zeros(weight, group, n));
}

// The groups of a word's rows; returns whether they are all in range.
INLINE bool find_groups(long group[8], global const BITS(INDEX) * given, long count,
                        global long* fault) {
  // No branch stands between the loads, where a GPU would wait for each.
  long bad = 0;
  EACH(i, 8) group[i] = given[i];
  EACH(i, 8) bad = (ulong)group[7 - i] < (ulong)count ? bad : group[7 - i];
  return in_range(bad, count, bad, fault);
}
