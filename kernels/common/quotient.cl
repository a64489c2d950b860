// Division and square roots that round as the host's do, for results whose last place shows: 82 /
// 41 must not truncate to 1. OpenCL lets both be a few places off in float32, and Mesa and Intel's
// GPUs do multiply by the reciprocal.
//
// The host defines:
//   ROUNDS_DIVISION   only where the driver's own are right
#include "common/types.cl"

#if !FLOATING
#define QUOTIENTS(V, WORDS, suffix) \
  INLINE V divided##suffix(V a, V b) { return a / b; }
#elif SCALAR_BITS == 64 || defined(ROUNDS_DIVISION)
#define QUOTIENTS(V, WORDS, suffix)                    \
  INLINE V divided##suffix(V a, V b) { return a / b; } \
  INLINE V square_root##suffix(V x) { return sqrt(x); }
#else
// One step of Newton's method, from the exact a - q * b. Factors of 12 bits have exact products,
// and need no fma(), which older Radeons do in software. A step of more than a few places comes
// from an overflow or an underflow, and is not taken.
//
// The step starts from the driver's result without its last bit. Otherwise a compiler could fuse
// the multiplication by the reciprocal into some of that result's uses, and not into others.
#define QUOTIENTS(V, WORDS, suffix)                                                           \
  INLINE V only_bits##suffix(V x, uint added, uint kept) {                                    \
    return JOIN(as_, V)((JOIN(as_, WORDS)(x) + added) & kept);                                \
  }                                                                                           \
  INLINE V improved##suffix(V rough, V q, V a, V b, V slope) {                                \
    V q_high = only_bits##suffix(q, 0x800, ~0xfffu), q_low = q - q_high;                      \
    V b_high = only_bits##suffix(b, 0x800, ~0xfffu), b_low = b - b_high;                      \
    V step = (a - q_high * b_high - q_high * b_low - q_low * b_high - q_low * b_low) / slope; \
    return fabs(step) < fabs(q) * 0x1p-20f ? q + step : rough;                                \
  }                                                                                           \
  INLINE V divided##suffix(V a, V b) {                                                        \
    V rough = a / b;                                                                          \
    return improved##suffix(rough, only_bits##suffix(rough, 0, ~1u), a, b, b);                \
  }                                                                                           \
  INLINE V square_root##suffix(V x) {                                                         \
    V rough = sqrt(x), root = only_bits##suffix(rough, 0, ~1u);                               \
    return improved##suffix(rough, root, x, root, 2 * root);                                  \
  }
#endif

// divided() takes vecs, and the parts of a complex one separately. divided_real() takes one number.
#if COMPLEX
QUOTIENTS(SCALAR, uint2, )
QUOTIENTS(REAL, uint, _real)
#else
QUOTIENTS(WIDE(SCALAR), WIDE(uint), )
QUOTIENTS(SCALAR, uint, _real)
#endif
