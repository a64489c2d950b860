// Rows are sorted as unsigned keys, each with its place in the row. A sorted stretch stands for
// `width` elements of its row, and only its first `keep` elements are valid.
#include "common/extent.cl"

#if SCALAR_BITS == 64
#define KEY u64
#else
#define KEY u32
#endif
typedef BITS(KEY) Key;

INLINE long start_of(Spacing spacing, long row, long stretch) {
  return row * spacing.row + stretch * spacing.stretch;
}

INLINE Key key_of(scalar x, bool descending) {
  const Key top_bit = (Key)1 << (SCALAR_BITS - 1);
#if FLOATING
  // No branch depends on the sign, which a CPU would mispredict.
  Key bits = AS_MASK(x), flipped = bits ^ (-(bits >> (SCALAR_BITS - 1)) | top_bit);
  Key key = x != x ? ~(Key)0 : bits == top_bit ? bits : flipped;
#else
  Key key = (scalar)-1 < 0 ? x ^ top_bit : x;
#endif
  return descending ? ~key : key;
}
