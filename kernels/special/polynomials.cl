// Orthogonal polynomials of degree n, on single elements. A negative degree gives zero.
#include "common/math.cl"

// The four kinds of Chebyshev polynomial differ only in their first degree.
#define FIRST_KIND(x) (x)
#define SECOND_KIND(x) (2 * (x))
#define THIRD_KIND(x) (2 * (x) - 1)
#define FOURTH_KIND(x) (2 * (x) + 1)

enum { CHEBYSHEV, HERMITE, LAGUERRE, LEGENDRE };

// Steps from degrees 0 and 1 up to n, until a NaN.
INLINE real recur(int kind, real x, real first, real n, real scale) {
  if (!(n > -1 && n < 0x1p63f)) return 0;
  real before = 1, last = n < 1 ? 1 : first;
  for (long k = 1; k < (long)n && last == last; ++k) {
    real next = kind == CHEBYSHEV  ? 2 * x * last - before
                : kind == HERMITE  ? scale * x * last - scale * k * before
                : kind == LAGUERRE ? ((2 * k + (1 - x)) * last - k * before) / (k + 1)
                                   : ((2 * k + 1) * x * last - k * before) / (k + 1);
    before = last, last = next;
  }
  return last;
}

static real chebyshev(real x, real first, real n) {
  if (n > 8 && n < 0x1p63f && fabs(x) <= 1) {
    // In closed form, as the first kind plus a multiple of the second. It is folded onto x >= 0,
    // where the angle is exact near the end.
    real degree = trunc(n), angle = acos(fabs(x)), sign = x < 0 ? -1 : 1;
    real second = angle == 0 ? degree : sin(degree * angle) / sin(angle);
    return (fmod(degree, (real)2) == 0 ? 1 : sign) *
           (cos(degree * angle) + (first - x) * sign * second);
  }
  return recur(CHEBYSHEV, x, first, n, 1);
}

// The physicists' for a `scale` of 2, the probabilists' for 1. PyTorch gives up at these degrees.
static real hermite(real x, real n, real scale) {
  if (n >= (SCALAR_BITS == 64 ? 513 : 129) && n < 0x1p63f) return NAN;
  return recur(HERMITE, x, scale * x, n, scale);
}

static real laguerre(real x, real n) {
  if (x == 0 && n > -1) return 1;
  return recur(LAGUERRE, x, 1 - x, n, 1);
}

static real legendre(real x, real n) {
  if (fabs(x) == 1 && n > -1) return fmod(trunc(n), (real)2) == 0 ? 1 : x;
  return recur(LEGENDRE, x, x, n, 1);
}
