// Arithmetic that reads the same for real and complex vecs. Sums, and products with a `real`, need
// no function.
#include "common/quotient.cl"

// A literal in the precision of the arithmetic: an unsuffixed one would need float64.
#if SCALAR_BITS == 64
#define K(literal) literal
#define EPSILON DBL_EPSILON
#define SMALLEST_NORMAL DBL_MIN
#else
#define K(literal) literal##f
#define EPSILON FLT_EPSILON
#define SMALLEST_NORMAL FLT_MIN
#endif
#define PI K(3.14159265358979323846)
#define LN2 K(0.69314718055994530942)

#if COMPLEX

INLINE vec from_real(real x) { return (vec)(x, (real)0); }
INLINE real real_part(vec z) { return z.x; }
INLINE real imaginary_part(vec z) { return z.y; }
INLINE vec conjugate(vec z) { return (vec)(z.x, -z.y); }
INLINE vec times_i(vec z) { return (vec)(-z.y, z.x); }
INLINE vec over_i(vec z) { return (vec)(z.y, -z.x); }
INLINE real squared_magnitude(vec z) { return z.x * z.x + z.y * z.y; }
INLINE real magnitude(vec z) {
  real square = squared_magnitude(z);  // hypot() is slow, and needed only near the range's ends
  return square > SMALLEST_NORMAL / EPSILON && square < INFINITY ? sqrt(square) : hypot(z.x, z.y);
}
INLINE bool is_zero(vec z) { return z.x == 0 && z.y == 0; }
INLINE vec times(vec a, vec b) { return (vec)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Smith's division, which squares no part of the divisor.
#define over_scalar over  // for single numbers, where a vec may have several
INLINE vec over(vec a, vec b) {
  if (is_zero(b)) return a / fabs(b);
  if (fabs(b.y) > fabs(b.x)) a = over_i(a), b = over_i(b);
  real ratio = b.y / b.x;
  return divided((vec)(a.x + a.y * ratio, a.y - a.x * ratio), (vec)(b.x + b.y * ratio));
}

#else

#define from_real(x) ((vec)(x))
#define real_part(x) (x)
#define imaginary_part(x) 0
#define conjugate(x) (x)
#define magnitude(x) fabs(x)
#define is_zero(x) ((x) == 0)
#define times(a, b) ((a) * (b))
#define over divided
#define over_scalar divided_real
INLINE vec squared_magnitude(vec x) { return x * x; }

#endif
