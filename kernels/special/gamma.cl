// The gamma function's relatives, on single elements. Formula numbers are those of NIST's Digital
// Library of Mathematical Functions.
#include "common/math.cl"

// Recurs up to where the asymptotic series 5.11.2 is exact.
static real digamma(real x) {
  if (x == 0) return copysign((real)INFINITY, -x);
  real sum = 0;
  if (x < 0) {
    if (x == floor(x)) return NAN;
    sum = -PI * cospi(x) / sinpi(x);
    x = 1 - x;
  }
  for (; x < 10; ++x) sum -= 1 / x;
  real s = 1 / (x * x), series = K(691.0) / 32760 - s / 12;
  series = K(1.0) / 240 - s * (K(1.0) / 132 - s * series);
  series = K(1.0) / 12 - s * (K(1.0) / 120 - s * (K(1.0) / 252 - s * series));
  return sum + (log(x) - K(0.5) / x - s * series);
}

// Euler-Maclaurin summation (25.11.5), for positive q.
static real zeta_of_positive(real s, real q) {
  // Each Bernoulli number over its factorial, as a ratio to the one before.
  const real ratios[] = {K(-1.0) / 60,      K(-1.0) / 42,    K(-1.0) / 40,       K(-5.0) / 198,
                         K(-691.0) / 27300, K(-35.0) / 1382, K(-3617.0) / 142800};
  real sum = 0;
  for (; q < 10 + s; ++q) {
    real term = pow(q, -s);
    sum += term;
    if (!(term * (1 + q / (s - 1)) > EPSILON * sum)) return sum;
  }
  real power = pow(q, -s), term = power * s / (12 * q), tail = power / 2 + term;
  for (int k = 0; k < 7; ++k) {
    term *= ratios[k] * (s + 2 * k + 1) / q * (s + 2 * k + 2) / q;
    tail += term;
  }
  return sum + tail + pow(q, 1 - s) / (s - 1);
}

static real hurwitz_zeta(real s, real q) {
  if (s == 1) return INFINITY;
  if (s < 1) return NAN;
  if (!(q <= 0)) return zeta_of_positive(s, q);
  if (q == floor(q)) return INFINITY;
  if (s != floor(s)) return NAN;
  // The terms with a negative base are a difference of two more zetas.
  real below = zeta_of_positive(s, ceil(q) - q) - zeta_of_positive(s, 1 - q);
  return zeta_of_positive(s, q - floor(q)) + (fmod(s, (real)2) == 0 ? below : -below);
}

static real polygamma(real n, real x) {
  if (n == 0) return digamma(x);
  return (fmod(n, (real)2) == 0 ? -1 : 1) * tgamma(n + 1) * hurwitz_zeta(n + 1, x);
}

// log(1 + x) - x, without cancellation.
static real log1p_minus(real x) {
  if (!(fabs(x) < K(0.5))) return log1p(x) - x;
  real t = x / (2 + x), sum = 0;
  for (int k = SCALAR_BITS / 2 + 3; k >= 3; k -= 2) sum = (sum + (real)1 / k) * t * t;
  return t * (2 * sum - x);
}

// What Stirling's formula leaves of log(gamma(a)), for a from 10 on (5.11.1).
static real stirling_rest(real a) {
  real s = 1 / (a * a), series = K(1.0) / 1680 - s * (K(1.0) / 1188 - s * K(691.0) / 360360);
  return (K(1.0) / 12 - s * (K(1.0) / 360 - s * (K(1.0) / 1260 - s * series))) / a;
}

// The log of the chance that a Poisson variable of this mean is k.
static real log_poisson(real k, real mean) {
  if (k < 10) return k * log(mean) - mean - lgamma(k + 1);
  real ratio = mean / k,
       gap = ratio < K(0.5) ? log(ratio) + 1 - ratio : log1p_minus((mean - k) / k);
  return k * gap - log(2 * PI * k) / 2 - stirling_rest(k);
}

// The regularised incomplete gamma function P(a, x), or with `upper` Q(a, x).
static real incomplete_gamma(real a, real x, bool upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return NAN;
  if (a == 0 || isinf(x)) return !upper;
  if (x == 0 || isinf(a)) return upper;
  if (a > (SCALAR_BITS == 64 ? 1e6f : 1e3f) && fabs(x - a) < a / 2) {
    // Temme's uniform expansion (8.12.4), where the series would take long.
    real mu = (x - a) / a, eta = copysign(sqrt(-2 * log1p_minus(mu)), mu);
    real c =
        fabs(eta) < K(0.02) ? eta * (K(1.0) / 12 - eta * 2 / 135) - K(1.0) / 3 : 1 / mu - 1 / eta;
    real sign = upper ? 1 : -1;
    return erfc(sign * eta * sqrt(a / 2)) / 2 +
           sign * exp(-a * eta * eta / 2) / sqrt(2 * PI * a) * (c - 1 / (540 * a));
  }
  real front = exp(log_poisson(a, x));
  if (upper && a < K(0.001) && x < a + 1) {
    // 8.7.3, since 1 - P would cancel.
    real sum = 0, term = 1, log_gamma = a * (K(0.82246703342411322) - a * K(0.40068563438653143));
    for (int n = 1; n < 24; ++n) sum += (term *= -x / n) / (a + n);
    real logarithm = a * (log(x) + K(0.57721566490153286) - log_gamma);
    return -expm1(logarithm) - exp(logarithm) * a * sum;
  }
  if (x < a + 1) {  // 8.7.1
    real sum = 1, term = 1;
    for (int n = 1; term > EPSILON * sum / 4; ++n) sum += term *= x / (a + n);
    return upper ? 1 - front * sum : front * sum;
  }
  // Legendre's continued fraction (8.9.2), by Steed's method.
  real b = x + 1 - a, d = 1 / b, step = d, sum = d;
  for (int n = 1; fabs(step) > EPSILON * sum / 4 && n < 20000; ++n) {
    real numerator = n * (a - n), next = 1 / ((b += 2) + numerator * d);
    sum += step *= -numerator * d * next;
    d = next;
  }
  return upper ? front * a * sum : 1 - front * a * sum;
}
