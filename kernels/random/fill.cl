// A work-item turns `per_item` vectors of Philox blocks into elements of a dense tensor. A block
// gives DRAWS numbers, which lie 8 elements apart, so that every vector width fills alike.
//
// The host defines:
//   RESULT   the output's dtype
//   UNIFORM, NORMAL, LOG_NORMAL, CAUCHY          the distribution of `fill`: one of these,
//   EXPONENTIAL, GEOMETRIC, BERNOULLI, INTEGER   or one of these
#include "common/math.cl"
#include "common/philox.cl"

enum { DRAWS = 128 / SCALAR_BITS };

// The element that gets a block's first draw.
INLINE long place_of(long block) { return block / 8 * 8 * DRAWS + block % 8; }

// Mesa leaves a long loop over the draws rolled, and a computed index would put the block in
// memory.
INLINE words word_of(Block block, int i) {
  return i == 0 ? block.word[0] : i == 1 ? block.word[1] : i == 2 ? block.word[2] : block.word[3];
}

#if SCALAR_BITS == 64
INLINE WIDE(ulong) bits_of(Block block, int draw) {
  return WIDE(convert_ulong)(word_of(block, 2 * draw)) << 32 |
         WIDE(convert_ulong)(word_of(block, 2 * draw + 1));
}
#endif

#if FLOATING
// In [0, 1).
INLINE vec unit(Block block, int draw) {
#if SCALAR_BITS == 64
  return TO_VEC(bits_of(block, draw) >> 11) * 0x1p-53;
#else
  return unit_float(word_of(block, draw));
#endif
}
#endif

#ifdef KERNEL_fill
INLINE vec sample(Block block, int draw, scalar a, scalar b) {
#if defined(UNIFORM)
  // Rounding can reach the upper bound, which the range excludes.
  vec x = ROUND(RESULT, a + unit(block, draw) * (b - a));
  return x == ROUND(RESULT, (vec)b) ? (vec)a : x;
#elif defined(NORMAL) || defined(LOG_NORMAL)
  // Box and Muller's transform, of a pair of draws.
  vec radius = sqrt(-2 * log(1 - unit(block, draw & ~1)));
  vec angle = K(6.283185307179586) * unit(block, draw | 1);
  vec x = a + b * radius * (draw & 1 ? sin(angle) : cos(angle));
#ifdef LOG_NORMAL
  x = exp(x);
#endif
  return x;
#elif defined(CAUCHY)
  return a + b * tanpi(unit(block, draw) - K(0.5) + EPSILON / 4);  // never at the pole
#elif defined(EXPONENTIAL) || defined(GEOMETRIC)
  // Never zero, since callers divide by it. `b` is the least result.
  vec u = unit(block, draw);
  vec x = -log1p(u > 0 ? -u : (vec)-0x1p-24f * (SCALAR_BITS == 64 ? 0x1p-30f : 0.5f)) / a;
#ifdef GEOMETRIC
  x = ceil(x);
#endif
  return fmax(x, (vec)b);
#elif defined(BERNOULLI)
  return truth(unit(block, draw) < a);
#elif defined(INTEGER)
  return a + WIDE(as_long)(b ? bits_of(block, draw) % (ulong)b : bits_of(block, draw));
#endif
}

ENTRY fill(OUT(RESULT, out), long count, int per_item, Philox state, scalar a, scalar b) {
  long number = get_global_id(0) * per_item * LANES, end = number + per_item * LANES;
  for (long at; number < end && (at = place_of(number)) < count; number += LANES) {
    Block block = philox(state, number + WIDE(convert_long)(IOTA));
    UNROLL for (int draw = 0; draw < DRAWS; ++draw, at += 8) {
      WRITE(RESULT, out + at, 1, count - at, sample(block, draw, a, b));
    }
  }
}
#endif

ENTRY dropout(OUT(RESULT, out), long count, int per_item, Philox state, IN(T, x), OUT(b8, kept),
              scalar keep, scalar scale) {
  long number = get_global_id(0) * per_item * LANES, end = number + per_item * LANES;
  for (long at; number < end && (at = place_of(number)) < count; number += LANES) {
    Block block = philox(state, number + WIDE(convert_long)(IOTA));
    UNROLL for (int draw = 0; draw < DRAWS; ++draw, at += 8) {
      if (at < count) {
        vec stays = truth(unit(block, draw) < keep);
        WRITE(b8, kept + at, 1, count - at, stays);
        WRITE(T, out + at, 1, count - at, READ(T, x + at, 1, count - at) * stays * scale);
      }
    }
  }
}
