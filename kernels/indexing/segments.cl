// Combines rows of `inner` values into the places that they are sorted by. A segment is the rows
// with one place; `keys` holds the places in order, and `order` each one's row.
#include "common/extent.cl"
#include "common/math.cl"

#define PIECE 256
#define PARAMETERS                                                                              \
  IN(i64, keys), IN(i64, order), IN(VALUES, values), OUT(MATH, pieces), long count, long inner, \
      Extent vectors
#define ROW(n) READ(VALUES, values + order[n] * inner + i, 1, inner - i)

INLINE vec combine(vec old, vec fresh) { return COMBINED; }

#ifdef KERNEL_combine_pieces
// A work-item combines one vector of PIECE rows, if they lie in one segment. Long segments then
// take few steps.
ENTRY combine_pieces(PARAMETERS) {
  OPEN(keys), OPEN(order), OPEN(values), OPEN(pieces);
  uint piece = get_global_id(0);
  long i = peel(&piece, vectors) * LANES, first = (long)piece * PIECE;
  if (first + PIECE > count || keys[first] != keys[first + PIECE - 1]) return;
  vec total = ROW(first);
  for (long n = first + 1; n < first + PIECE; ++n) total = combine(total, ROW(n));
  WRITE(MATH, pieces + piece * inner + i, 1, inner - i, total);
}
#endif

#ifdef KERNEL_combine_segments
// The work-items at a segment's first row each combine one vector of it. Keys count from the start
// of the target's buffer.
ENTRY combine_segments(PARAMETERS, OUT(T, target)) {
  OPEN(keys), OPEN(order), OPEN(values);
  uint first = get_global_id(0);
  long i = peel(&first, vectors) * LANES;
  if (first >= count) return;
  long key = keys[first];
  if (key < 0 || (first > 0 && keys[first - 1] == key)) return;
  vec total = READ(T, target + key + i, 1, inner - i);
  for (long n = first; n < count && keys[n] == key;) {
    bool whole = pieces && n % PIECE == 0 && n + PIECE <= count && keys[n + PIECE - 1] == key;
    total = combine(
        total,
        whole ? READ(MATH, pieces + pieces_offset + n / PIECE * inner + i, 1, inner - i) : ROW(n));
    n += whole ? PIECE : 1;
  }
  WRITE(T, target + key + i, 1, inner - i, total);
}
#endif
