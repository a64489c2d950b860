// Functions of complex numbers, under the names of the real ones. The branch cuts and signed zeros
// of the inverse functions follow Kahan, "Branch cuts for complex elementary functions".
#include "common/number.cl"

#define truth(condition) from_real((condition) ? 1 : 0)
#define UNITY from_real(1)

INLINE bool same(vec a, vec b) { return a.x == b.x && a.y == b.y; }
INLINE vec plus(vec z, real x) { return (vec)(z.x + x, z.y); }
// A zero factor stays zero beside an infinite one.
INLINE real scaled(real factor, real size) { return factor == 0 ? factor : factor * size; }

INLINE vec complex_exp(vec z) {
  if (z.x == -INFINITY && !isfinite(z.y)) return 0;
  real root = exp(z.x / 2);  // the whole may overflow where its product with a cosine does not
  return (vec)(cos(z.y) * root * root, scaled(scaled(sin(z.y), root), root));
}

INLINE vec complex_expm1(vec z) {
  real half_sine = sin(z.y / 2);
  return (vec)(expm1(z.x) * cos(z.y) - 2 * half_sine * half_sine, scaled(sin(z.y), exp(z.x)));
}

INLINE vec complex_log(vec z) {
  real big = fmax(fabs(z.x), fabs(z.y)), small = fmin(fabs(z.x), fabs(z.y)), size = magnitude(z);
  real logarithm = size > K(0.7) && size < K(1.5) ? log1p((big - 1) * (big + 1) + small * small) / 2
                   : isinf(size)                  ? log(magnitude(z / 2)) + LN2
                                                  : log(size);
  return (vec)(logarithm, atan2(z.y, z.x));
}

INLINE vec complex_log1p(vec z) {
  if (!(magnitude(z) < K(0.5))) return complex_log(plus(z, 1));
  return (vec)(log1p(z.x * (2 + z.x) + z.y * z.y) / 2, atan2(z.y, 1 + z.x));
}

INLINE vec complex_sqrt(vec z) {
  if (isinf(z.y)) return (vec)((real)INFINITY, z.y);
  if (is_zero(z)) return (vec)((real)0, z.y);
  real shrink = fmax(fabs(z.x), fabs(z.y)) > 1 ? K(0.5) : K(65536.0);
  vec w = z * shrink * shrink;
  real big = sqrt((fabs(w.x) + magnitude(w)) / 2) / shrink, small = fabs(z.y) / (2 * big);
  return z.x >= 0 ? (vec)(big, copysign(small, z.y)) : (vec)(small, copysign(big, z.y));
}

INLINE vec complex_pow(vec base, vec exponent) {
  if (is_zero(exponent)) return UNITY;
  return complex_exp(times(exponent, complex_log(base)));
}

INLINE vec complex_sinh(vec z) { return (vec)(sinh(z.x) * cos(z.y), scaled(sin(z.y), cosh(z.x))); }
INLINE vec complex_cosh(vec z) { return (vec)(cosh(z.x) * cos(z.y), scaled(sin(z.y), sinh(z.x))); }

INLINE vec complex_tanh(vec z) {
  if (fabs(z.x) > 20) {
    real tail = isfinite(z.y) ? 4 * sin(z.y) * cos(z.y) * exp(-2 * fabs(z.x)) : 0;
    return (vec)(copysign((real)1, z.x), tail);
  }
  real t = tan(z.y), s = sinh(z.x), secant2 = 1 + t * t;
  return (vec)(secant2 * sqrt(1 + s * s) * s, t) / (1 + secant2 * s * s);
}

INLINE vec complex_asin(vec z) {
  vec a = complex_sqrt(plus(-z, 1)), b = complex_sqrt(plus(z, 1));
  return (vec)(atan2(z.x, times(a, b).x), asinh(times(conjugate(a), b).y));
}

INLINE vec complex_acos(vec z) {
  vec a = complex_sqrt(plus(-z, 1)), b = complex_sqrt(plus(z, 1));
  return (vec)(2 * atan2(a.x, b.x), asinh(times(conjugate(b), a).y));
}

INLINE vec complex_acosh(vec z) {
  vec a = complex_sqrt(plus(z, -1)), b = complex_sqrt(plus(z, 1));
  return (vec)(asinh(times(conjugate(a), b).x), 2 * atan2(a.y, b.x));
}

INLINE vec complex_atanh(vec z) {
  real x = fabs(z.x), distance = hypot(1 - x, z.y);
  if (distance > 1 / EPSILON) return (vec)(over(UNITY, z).x, copysign(PI / 2, z.y));
  return (vec)(copysign(log1p(4 * x / distance / distance) / 4, z.x),
               atan2(2 * z.y, (1 - x) * (1 + x) - z.y * z.y) / 2);
}

INLINE vec sigmoid(vec z) { return over(UNITY, plus(complex_exp(-z), 1)); }

INLINE vec log_add_exp(vec a, vec b) {
  vec high = a.x < b.x ? b : a, low = a.x < b.x ? a : b;
  return low.x == -INFINITY ? high : high + complex_log1p(complex_exp(low - high));
}

INLINE vec linear_blend(vec from, vec to, vec weight) {
  return squared_magnitude(weight) < K(0.25) ? from + times(weight, to - from)
                                             : to - times(to - from, UNITY - weight);
}

// Drivers may have the real functions as macros.
#undef exp
#undef exp2
#undef expm1
#undef log
#undef log2
#undef log10
#undef log1p
#undef sqrt
#undef pow
#undef sin
#undef cos
#undef tan
#undef sinh
#undef cosh
#undef tanh
#undef asin
#undef acos
#undef atan
#undef asinh
#undef acosh
#undef atanh
#define exp complex_exp
#define exp2(z) complex_exp((z) * LN2)
#define expm1 complex_expm1
#define log complex_log
#define log2(z) (complex_log(z) / LN2)
#define log10(z) (complex_log(z) / K(2.30258509299404568402))
#define log1p complex_log1p
#define sqrt complex_sqrt
#define pow complex_pow
#define sin(z) over_i(complex_sinh(times_i(z)))
#define cos(z) complex_cosh(times_i(z))
#define tan(z) over_i(complex_tanh(times_i(z)))
#define sinh complex_sinh
#define cosh complex_cosh
#define tanh complex_tanh
#define asin complex_asin
#define acos complex_acos
#define atan(z) over_i(complex_atanh(times_i(z)))
#define asinh(z) times_i(complex_asin(over_i(z)))
#define acosh complex_acosh
#define atanh complex_atanh
