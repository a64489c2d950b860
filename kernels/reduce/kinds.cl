// What a reduction computes: an identity, a combine and a finish over an accumulator.
//
// The host defines:
//   KIND_SUM, KIND_PRODUCT, KIND_XOR   only the one kind: one of these,
//   KIND_MAX, KIND_MIN                 or of these,
//   KIND_ARGMAX, KIND_ARGMIN           or of these, which keep an index too,
//   KIND_SUM_PAIR, KIND_MOMENTS        or of these, which have two results
//   FIELDS, INDEXED                    the vectors in its accumulator, and whether it has an index
//   TERM, SECOND_TERM                  what is reduced: code over the inputs x0 to x3 and `p`
//   FINISH                             the result: code over `total` and the parameter `p`
#include "common/math.cl"

typedef struct {
  vec field[FIELDS];
#if INDEXED
#if SCALAR_BITS == 32
  vec unused;  // GPU compilers copy implicit padding through memory
#endif
  longs index;
#endif
} Accumulator;

// NaN wins, as does the earlier of two equal values.
#if defined(KIND_MAX) || defined(KIND_ARGMAX)
#define START LOWEST
#define BEATS(a, b) ((a) > (b) || ((a) != (a) && (b) == (b)))
#elif defined(KIND_MIN) || defined(KIND_ARGMIN)
#define START HIGHEST
#define BEATS(a, b) ((a) < (b) || ((a) != (a) && (b) == (b)))
#elif defined(KIND_PRODUCT)
#define START 1
#else
#define START 0
#endif

INLINE Accumulator identity(void) {
  Accumulator a;
  UNROLL for (int f = 0; f < FIELDS; ++f) a.field[f] = START;
#if INDEXED
  a.index = LONG_MAX;
#endif
  return a;
}

// The accumulator of single elements.
INLINE Accumulator single(vec x0, vec x1, vec x2, vec x3, vec p, longs index) {
  Accumulator a;
  a.field[0] = TERM;
#if defined(KIND_SUM_PAIR)
  a.field[1] = SECOND_TERM;
#elif defined(KIND_MOMENTS)
  a.field[1] = a.field[0] - a.field[0];  // NaN for an infinity
  a.field[2] = 1;
#elif INDEXED
  a.index = index;
#endif
  return a;
}

INLINE Accumulator combine(Accumulator a, Accumulator b) {
  vec x = a.field[0], y = b.field[0];
#if defined(KIND_SUM) || defined(KIND_SUM_PAIR)
  UNROLL for (int f = 0; f < FIELDS; ++f) a.field[f] += b.field[f];
#elif defined(KIND_PRODUCT)
  a.field[0] = x * y;
#elif defined(KIND_XOR)
  a.field[0] = x ^ y;
#elif defined(KIND_MOMENTS)
  // The mean, the sum of squared deviations and the count, merged as Chan et al. do.
  vec count = a.field[2] + b.field[2], share = b.field[2] / (count > 0 ? count : (vec)1);
  a.field[0] = x + (y - x) * share;
  a.field[1] += b.field[1] + (y - x) * a.field[2] * share * (y - x);
  a.field[2] = count;
#elif INDEXED
  mask replace = BEATS(y, x) || ((x == y || y != y) && TO_MASK(b.index < a.index));
  a.field[0] = replace ? y : x;
  a.index = WIDE(convert_long)(replace) ? b.index : a.index;
#else
  a.field[0] = BEATS(y, x) ? y : x;
#endif
  return a;
}

// The identity in the other lanes.
INLINE Accumulator only_where(mask counts, Accumulator a) {
  UNROLL for (int f = 0; f < FIELDS; ++f) a.field[f] = counts ? a.field[f] : (vec)START;
#if INDEXED
  a.index = WIDE(convert_long)(counts) ? a.index : (longs)LONG_MAX;
#endif
  return a;
}

INLINE Accumulator combine_lanes(Accumulator a) {
  Accumulator b;
#if INDEXED
#define COMBINE_ROTATED(rotation) \
  b.field[0] = a.field[0].rotation, b.index = a.index.rotation, a = combine(a, b);
#else
#define COMBINE_ROTATED(rotation)                   \
  EACH(f, FIELDS) b.field[f] = a.field[f].rotation; \
  a = combine(a, b);
#endif
  ROTATIONS(COMBINE_ROTATED)
  return a;
}

// Adds four elements to the total, in the lanes that count.
INLINE Accumulator absorb(Accumulator total, const Accumulator* next, const mask* counts) {
#ifdef KIND_MOMENTS
  // Deviations from the mean so far are small enough to square, so this divides only once.
  vec count = total.field[2], centre = count > 0 ? total.field[0] : next[0].field[0];
  vec sum = 0, squares = 0;
  UNROLL for (int k = 0; k < 4; ++k) {
    vec deviation = counts[k] ? next[k].field[0] - centre : (vec)0;
    sum += deviation, squares += deviation * deviation;
    count += truth(counts[k]);
  }
  vec shift = sum / larger(count, (vec)1);
  total.field[0] = count > 0 ? centre + shift : (vec)0;
  total.field[1] += isinf(squares) ? squares : squares - sum * shift;
  total.field[2] = count;
#else
  UNROLL for (int k = 0; k < 4; ++k) total = combine(total, only_where(counts[k], next[k]));
#endif
  return total;
}

// The first output; a second one is the accumulator's other field, or its index.
INLINE vec finish(Accumulator a, vec p) {
#ifdef KIND_MOMENTS
  vec total = a.field[1];
#else
  vec total = a.field[0];
#endif
  return FINISH;
}
