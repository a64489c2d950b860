// Combines rows of `inner` values into the places that they are sorted by. A segment is the rows
// with one place; `keys` holds the places in order, and `order` each one's row. A work-item
// combines one vector of some rows.
//
// The host defines:
//   VALUES     the values' dtype
//   COMBINED   an expression of `old` and `fresh`
#include "common/extent.cl"
#include "common/math.cl"

INLINE vec combine(vec old, vec fresh) { return COMBINED; }

INLINE vec read_row(global const BITS(VALUES) * values, long row, long inner, long i) {
  return READ(VALUES, values + row * inner + i, 1, inner - i);
}

// A work-item combines one vector of SEGMENT_PIECE rows, if they lie in one segment. Long segments
// then take few steps.
ENTRY combine_pieces(IN(i64, keys), IN(i64, order), IN(VALUES, values), OUT(MATH, pieces),
                     long count, long inner, Extent vectors) {
  uint piece = get_global_id(0);
  long i = peel(&piece, vectors) * LANES, first = (long)piece * SEGMENT_PIECE;
  if (first + SEGMENT_PIECE > count || keys[first] != keys[first + SEGMENT_PIECE - 1]) return;
  vec total = read_row(values, order[first], inner, i);
  for (long n = first + 1; n < first + SEGMENT_PIECE; ++n)
    total = combine(total, read_row(values, order[n], inner, i));
  WRITE(MATH, pieces + piece * inner + i, 1, inner - i, total);
}

// The work-items at a segment's first row each combine one vector of it. `target` is a whole
// buffer, from whose start the keys count.
ENTRY combine_segments(IN(i64, keys), IN(i64, order), IN(VALUES, values), OUT(MATH, pieces),
                       long count, long inner, Extent vectors, global BITS(T) * target) {
  uint first = get_global_id(0);
  long i = peel(&first, vectors) * LANES;
  if (first >= count) return;
  long key = keys[first];
  if (key < 0 || (first > 0 && keys[first - 1] == key)) return;
  vec total = READ(T, target + key + i, 1, inner - i);
  for (long n = first; n < count && keys[n] == key;) {
    bool whole = pieces && n % SEGMENT_PIECE == 0 && n + SEGMENT_PIECE <= count &&
                 keys[n + SEGMENT_PIECE - 1] == key;
    total = combine(total, whole ? READ(MATH, pieces + n / SEGMENT_PIECE * inner + i, 1, inner - i)
                                 : read_row(values, order[n], inner, i));
    n += whole ? SEGMENT_PIECE : 1;
  }
  WRITE(T, target + key + i, 1, inner - i, total);
}
