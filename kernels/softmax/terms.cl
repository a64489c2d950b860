// The exponentials of a row and their sum, from one reading of it (online softmax), for the gpu
// schedule.
#include "common/math.cl"
#include "common/rows.cl"

typedef struct {
  vec shifted, terms;  // the first chunk less `top`, and the exponentials of that
  scalar top, total;   // the row's largest element, and the sum of all its terms
} Terms;

// Unlike lane_max(), it is never NaN.
INLINE scalar highest_of(vec x, scalar least) {
#define KEEP_HIGHER(rotation) x = fmax(x, x.rotation);
  ROTATIONS(KEEP_HIGHER)
  return fmax(FIRST(x), least);
}

TOGETHER vec read_scores(Row row, global const BITS(T) * scores, global BITS(T) * copy,
                         long first) {
  vec x = READ_CHUNK(T, row, scores, first);
  if (copy) WRITE_CHUNK(T, row, copy, first, x);
  return within_row(row, first, x, -INFINITY);
}

// The scores also go to `copy`, unless that is null.
TOGETHER Terms terms_of(Row row, global const BITS(T) * scores, global BITS(T) * copy) {
  vec held = read_scores(row, scores, copy, 0);
  // A member sums its later chunks relative to its own largest element so far. That starts finite,
  // as a member may meet nothing but masked elements.
  scalar high = highest_of(held, SCALAR_BITS == 32 ? -FLT_MAX : nextafter((scalar)-INFINITY, 0));
  scalar later = 0;
  EACH_LATER_CHUNK(first, row) {
    vec x = read_scores(row, scores, copy, first);
    scalar higher = highest_of(x, high);
    later = later * exp(high - higher) + lane_sum(exp(x - higher));
    high = higher;
  }
  Terms t;
  t.top = row_max(row, high);
  t.shifted = held - t.top;
  t.terms = exp(t.shifted);
  t.total = row_sum(row, lane_sum(t.terms) + later * exp(high - t.top));
  return t;
}
