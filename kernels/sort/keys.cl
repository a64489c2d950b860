// Rows are sorted as unsigned keys, each with its place in the row. A sorted stretch stands for
// `width` elements of its row, and only its first `keep` elements are valid.
#include "common/extent.cl"

#if SCALAR_BITS == 64
typedef ulong Key;
#else
typedef uint Key;
#endif

#define START(spacing, line, number) ((long)(line) * spacing.row + (long)(number) * spacing.stretch)
#define TOP_BIT ((Key)1 << (SCALAR_BITS - 1))
#define STRETCHES(name) global Key *name##_keys, long name##_keys_offset, OUT(i32, name##_places)
#define OPEN_STRETCHES(name, at) \
  name##_keys += name##_keys_offset + (at), name##_places += name##_places_offset + (at)

#define TILE_PARAMETERS                                                                            \
  STRETCHES(out), STRETCHES(spare), Spacing spacing, IN(T, rows), int length, int keep, int width, \
      Extent tiles, uint tile_count, int per_group, int descending

INLINE Key key_of(scalar x, bool descending) {
#if FLOATING
  // No branch depends on the sign, which a CPU would mispredict.
  Key bits = AS_MASK(x), flipped = bits ^ (-(bits >> (SCALAR_BITS - 1)) | TOP_BIT);
  Key key = x != x ? ~(Key)0 : bits == TOP_BIT ? bits : flipped;
#else
  Key key = (scalar)-1 < 0 ? x ^ TOP_BIT : x;
#endif
  return descending ? ~key : key;
}
