// The integer operations that OpenCL lacks or leaves undefined, for a vector type V. Their names
// end in `suffix`. Dividing by zero gives zero, where a driver might trap; the caller reports it.
#include "common/types.cl"

#define IS_MINUS_ONE(x) ((x) < 0 && (x) == -1)  // never, for uint64

// Mesa spells out each 64-bit division in hundreds of instructions, and runs out of registers if it
// may interleave the lanes. It ignores nounroll, but does not know that get_work_dim() is 1.
#if defined(ON_MESA) && LANES > 1
#define DIVIDE_LANES(a, sign, b)                                          \
  if (sizeof FIRST(a) < 8) return a sign b;                               \
  for (uint i = 0; i < LANES; i += get_work_dim()) a[i] = a[i] sign b[i]; \
  return a
#else
#define DIVIDE_LANES(a, sign, b) return a sign b
#endif

#define INTEGER_DIVISION_AND_POWER(V, suffix)                                              \
  INLINE V quotient_of##suffix(V a, V b) { DIVIDE_LANES(a, /, b); }                        \
  INLINE V remainder_of##suffix(V a, V b) { DIVIDE_LANES(a, %, b); }                       \
  INLINE V divide_truncating##suffix(V a, V b) {                                           \
    V quotient = quotient_of##suffix(a, b == 0 || IS_MINUS_ONE(b) ? (V)1 : b);             \
    return b == 0 ? (V)0 : IS_MINUS_ONE(b) ? -a : quotient;                                \
  }                                                                                        \
  INLINE V modulo_truncating##suffix(V a, V b) {                                           \
    return remainder_of##suffix(a, b == 0 || IS_MINUS_ONE(b) ? (V)1 : b);                  \
  }                                                                                        \
  INLINE V divide_flooring##suffix(V a, V b) {                                             \
    V quotient = divide_truncating##suffix(a, b);                                          \
    return modulo_truncating##suffix(a, b) != 0 && (a ^ b) < 0 ? quotient - 1 : quotient;  \
  }                                                                                        \
  INLINE V modulo_flooring##suffix(V a, V b) {                                             \
    V rest = modulo_truncating##suffix(a, b);                                              \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                           \
  }                                                                                        \
  INLINE V integer_power##suffix(V base, V exponent) {                                     \
    V result = 1, square = base, left = exponent;                                          \
    for (int bit = 1; bit < 8 * sizeof FIRST(base); ++bit, square *= square, left >>= 1) { \
      result *= (left & 1) != 0 ? square : (V)1;                                           \
    }                                                                                      \
    return exponent >= 0 || base == 1 || base == -1 ? result : (V)0;                       \
  }
