// Bessel functions of order n = 0 or 1, and Airy's, on single elements. Formula numbers are those
// of NIST's Digital Library of Mathematical Functions.
#include "common/math.cl"

#define EULER K(0.57721566490153286061)
// From here on, the asymptotic series reach full precision.
enum { FAR = SCALAR_BITS == 64 ? 20 : 10 };

// The sums of the even and of the odd terms of Hankel's series (10.17.1), whose terms have the
// signs of the powers of i (if `waves`) or of -1.
typedef struct {
  real even, odd;
} Hankel;

static Hankel hankel(real order, real x, bool waves) {
  Hankel sums = {1, 0};
  real term = 1;
  for (int k = 1; k < 2 * FAR && fabs(term) > EPSILON / 8; k += 2) {
    term *= (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
    sums.odd += term;
    term *= (4 * order * order - (2 * k + 1) * (2 * k + 1)) / (8 * (k + 1) * x);
    sums.even += term = waves ? -term : term;
  }
  return sums;
}

// The Bessel function of the first kind, or of the second, for x from 0 on.
static real bessel(int n, real x, bool second) {
  if (x > FAR) {
    Hankel h = hankel(n, x, true);
    real c = cos(x) + sin(x), s = sin(x) - cos(x);  // of x - pi/4, times the root of 2
    real wave = n != second ? s : n ? -c : c, other = n != second ? c : n ? s : -s;
    return (h.even * wave + h.odd * other) / sqrt(PI) / sqrt(x);
  }
  // Miller's recurrence, as ratios J(k) / J(k - 1). Each sum is over J(k) from k on, in units of
  // J(k - 1): the one that adds up to 1 (10.12.4), and Neumann's for Y (10.23.17).
  real ratio = 0, norm = 0, neumann = 0;
  for (int k = SCALAR_BITS == 64 ? 56 : 28; k > 0; --k) {
    real below = 2 * k - x * ratio;
    ratio = x / (below == 0 ? EPSILON : below);
    int m = k / 2;
    real weight = k % 2 != n || m == 0 ? 0 : n ? (real)k / (m * (m + 1)) : (real)2 / m;
    norm = ratio * (norm + (k % 2 ? 0 : 2));
    neumann = ratio * (neumann + (m % 2 ? -weight : weight));
  }
  real j0 = 1 / (1 + norm), j = n ? j0 * ratio : j0;
  if (!second) return j;
  if (x == 0) return -INFINITY;
  return 2 / PI * ((log(x) - LN2 + EULER - n) * j - j0 * neumann - (n ? j0 / x : 0));
}

static real bessel_j(int n, real x) { return bessel(n, fabs(x), false) * (n && x < 0 ? -1 : 1); }
static real bessel_y(int n, real x) { return x < 0 ? NAN : bessel(n, x, true); }

// I, or if `scaled` I times exp(-|x|).
static real bessel_i(int n, real x, bool scaled) {
  real size = fabs(x), sum;
  if (size > FAR) {
    Hankel h = hankel(n, size, false);
    sum = (h.even - h.odd) / sqrt(2 * PI) / sqrt(size);
    if (!scaled) sum = sum * exp(size / 2) * exp(size / 2);
  } else {
    real term = sum = n ? size / 2 : 1;
    for (int k = 1; term > EPSILON * sum / 4; ++k) sum += term *= x * x / (4 * k * (k + n));
    if (scaled) sum *= exp(-size);
  }
  return x != x ? x : n ? copysign(sum, x) : sum;
}

// K times exp(x), for x from 1 on: the trapezoid rule on 10.32.9, with x (cosh t - 1) as u^2.
static real scaled_k_integral(real order, real x) {
  const real step = SCALAR_BITS == 64 ? K(0.2) : K(0.4);
  real sum = 0;
  for (int i = SCALAR_BITS == 64 ? 32 : 11; i >= 0; --i) {
    real u = i * step, sinh_half = u / sqrt(2 * x);
    sum += (i ? 2 : 1) * exp(-u * u) * cosh(2 * order * asinh(sinh_half)) / sqrt(2 * x + u * u);
  }
  return sum * step;
}

// K, or if `scaled` K times exp(x).
static real bessel_k(int n, real x, bool scaled) {
  if (x <= 0) return x == 0 ? INFINITY : NAN;
  if (!(x < 1)) return scaled_k_integral(n, x) * (scaled ? 1 : exp(-x));
  real sum = 0, term = n ? x / 2 : 1, logarithm = log(x) - LN2 + EULER;  // 10.31.1
  for (int k = 1; k < 12; ++k) {
    sum += term * (n ? logarithm - K(0.5) / k : -logarithm);
    logarithm -= (real)1 / k;
    term *= x * x / (4 * k * (k + n));
  }
  return (n ? sum + 1 / x : sum) * (scaled ? exp(x) : 1);
}

static real airy_ai(real x) {
  real zeta = 2 * fabs(x) * sqrt(fabs(x)) / 3;
  if (!isfinite(x)) return NAN;
  if (x > K(1.4)) return sqrt(x / 3) / PI * scaled_k_integral(K(1.0) / 3, zeta) * exp(-zeta);
  if (zeta > FAR) {  // 9.7.9
    Hankel h = hankel(K(1.0) / 3, zeta, true);
    return (h.even * (cos(zeta) + sin(zeta)) + h.odd * (cos(zeta) - sin(zeta))) /
           sqrt(2 * PI * sqrt(-x));
  }
  // Taylor steps from zero along y'' = x y, each short enough that little cancels.
  int steps = 1 + 2 * fabs(x);
  real h = x / steps, y = K(0.35502805388781723926), rise = K(-0.25881940379280679840) * h;
  for (int i = 0; i < steps; ++i) {
    real older = 0, old = y, last = rise;
    y += last;
    for (int k = 2; k < SCALAR_BITS / 2; ++k) {
      real term = h * h * h * (i * old + older) / (k * (k - 1));
      older = old, old = last, last = term;
      y += term, rise += k * term;
    }
  }
  return y;
}
