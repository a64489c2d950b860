// How a gamma or beta sample moves with a parameter while its quantile stays fixed: minus the
// distribution function's derivative over the density. Each differentiates a series or a fraction.
#include "special/gamma.cl"

static real gamma_slope(real shape, real x) {
  if (!(x > 0 && shape > 0)) return x == 0 ? 0 : NAN;
  if (shape > 10000) {  // from Wilson and Hilferty's cube of a normal
    real root = cbrt(x / shape);
    return root * root * (K(1.5) - root / 2 + 1 / (6 * shape));
  }
  if (x < shape + 1) {
    real sum = 0, term = x / shape, factor = digamma(shape + 1) - log(x), largest = term;
    for (real next = shape + 1; term > EPSILON * largest / 16; ++next) {
      sum += term * factor;
      term *= x / next, factor += 1 / next;
    }
    return sum;
  }
  real tail = 0, tail_slope = 0;
  for (int n = SCALAR_BITS + 24 + 3 * sqrt(shape); n > 0; --n) {
    real below = x + 2 * n + 1 - shape + tail;
    tail = n * (shape - n) / below;
    tail_slope = (n - tail * (tail_slope - 1)) / below;
  }
  real fraction = 1 / (x + 1 - shape + tail);
  return x * fraction * (log(x) - digamma(shape) + fraction * (1 - tail_slope));
}

// Of a beta sample by its own concentration, over 1 - x, which is how PyTorch scales it.
static real dirichlet_slope(real x, real own, real total) {
  // The fraction converges below about the mean; above it, the two concentrations trade places.
  bool mirrored = x > (own + 1) / (total + 2);
  real a = mirrored ? total - own : own, b = mirrored ? own : total - own, y = mirrored ? 1 - x : x;
  real value = 1, slope = 0;
  for (int n = SCALAR_BITS + 8 * sqrt(fmin(total, K(1e6))); n > 0; --n) {
    real m = n / 2, below = (a + n - 1) * (a + n);
    real part = y * (n % 2 ? -(a + m) * (total + m) : m * (b - m)) / below;
    real part_slope = mirrored ? y * (n % 2 ? -(a + m) : m) / below
                               : (n % 2 ? -y * (a + total + 2 * m) / below : 0) -
                                     part * (2 * (a + n) - 1) / below;
    slope = (part_slope - part * slope / value) / value;
    value = 1 + part / value;
  }
  real factor = log(x) + digamma(total) - digamma(own + !mirrored) - slope / value;
  return x == 0 ? 0 : (mirrored ? x : -x) / a / value * factor;
}
