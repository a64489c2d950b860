// The error function's relatives, on single elements.
#include "common/math.cl"

#define ROOT_PI K(1.7724538509055160273)
#define ROOT_2 K(1.4142135623730950488)
enum { NEWTON_STEPS = SCALAR_BITS == 64 ? 4 : 2 };

// exp(x^2) erfc(x).
static real erfcx(real x) {
  if (x < -27) return INFINITY;
  if (x < (SCALAR_BITS == 64 ? 25 : 8)) {
    real square = x * x;
    return exp(square) * (1 + fma(x, x, -square)) * erfc(x);
  }
  real sum = 1;
  for (int k = 19; k > 0; k -= 2) sum = 1 - sum * k / (2 * x * x);
  return sum / ROOT_PI / x;
}

static real log_ndtr(real x) {
  return x < -1 ? log(erfcx(-x / ROOT_2) / 2) - x / 2 * x : log1p(-erfc(x / ROOT_2) / 2);
}

// For c up to a half: Winitzki's estimate, then Newton's method on log(erfc(x)).
static real erfc_inverse(real c) {
  if (c <= 0) return c == 0 ? INFINITY : NAN;
  real spread = log(c * (2 - c)), middle = K(4.3307) + spread / 2;
  real x = sqrt(sqrt(middle * middle - spread / K(0.147)) - middle);
  for (int step = 0; step < NEWTON_STEPS; ++step) {
    real scaled = erfcx(x);
    x += (log(scaled) - x * x - log(c)) * scaled * (ROOT_PI / 2);
  }
  return x;
}

static real erf_inverse(real y) {
  if (!(fabs(y) < K(0.5))) return copysign(erfc_inverse(1 - fabs(y)), y);
  real x = y * (ROOT_PI / 2) * (1 + y * y * (PI / 12 + y * y * K(0.144)));
  for (int step = 0; step < NEWTON_STEPS; ++step) x -= (erf(x) - y) * exp(x * x) * (ROOT_PI / 2);
  return x;
}

static real ndtri(real p) {
  if (fabs(p - K(0.5)) < K(0.25)) return ROOT_2 * erf_inverse(2 * p - 1);
  return p < K(0.5) ? -ROOT_2 * erfc_inverse(2 * p) : ROOT_2 * erfc_inverse(2 * (1 - p));
}
