// A work-item draws one number from a distribution that needs an open number of attempts. Each
// attempt has a Philox block of its own.
//
// The host defines:
//   LOG_GAMMA, POISSON, BINOMIAL   just one of them, for the distribution
#include "common/philox.cl"
#include "special/gamma.cl"

typedef struct {
  Philox state;
  long next_block;
} Source;

// Two numbers strictly between 0 and 1.
static void draw_two(Source* source, real* u, real* v) {
  Block block = philox(source->state, source->next_block);
  source->next_block += 1l << 40;
  const int unused = SCALAR_BITS == 64 ? 12 : 41;
  *u = ((upsample(block.word[0], block.word[1]) >> unused) + K(0.5)) * EPSILON;
  *v = ((upsample(block.word[2], block.word[3]) >> unused) + K(0.5)) * EPSILON;
}

#if defined(LOG_GAMMA)
// Marsaglia and Tsang, "A simple method for generating gamma variables". As a logarithm, since
// small shapes give numbers below the range.
static real sample(Source* source, real shape, real unused) {
  if (!(shape > 0 && shape < INFINITY)) return log(shape);
  real d = shape + (shape < 1) - K(1.0) / 3, radius, angle, u, boost;
  for (;;) {
    draw_two(source, &radius, &angle), draw_two(source, &u, &boost);
    real x = sqrt(-2 * log(radius)) * cospi(2 * angle), t = x / sqrt(9 * d);
    if (t > -1 && log(u) < x * x / 2 + d * (3 * log1p_minus(t) - t * t * (3 + t))) {
      return log(d) + 3 * log1p(t) + (shape < 1 ? log(boost) / shape : 0);
    }
  }
}
#elif defined(POISSON)
// Counts arrivals, or from 10 on takes Hoermann's transformed rejection (PTRS).
static real sample(Source* source, real rate, real unused) {
  if (!(rate > 0 && rate < INFINITY)) return rate;
  real u, v, count = 0;
  for (real time = 0; rate < 10; ++count) {
    draw_two(source, &u, &v);
    if ((time -= log(u)) > rate) return count;
  }
  real b = K(0.931) + K(2.53) * sqrt(rate), a = K(-0.059) + K(0.02483) * b;
  real height = K(1.1239) + K(1.1328) / (b - K(3.4));
  for (;;) {
    draw_two(source, &u, &v);
    real edge = fmin(u, 1 - u), k = floor((2 * a / edge + b) * (u - K(0.5)) + K(0.43) + rate);
    if (edge >= K(0.07) && v <= K(0.9277) - K(3.6224) / (b - 2)) return k;
    if (k >= 0 && log(v * height / (a / (edge * edge) + b)) <= log_poisson(k, rate)) return k;
  }
}
#elif defined(BINOMIAL)
// Up to a constant, since two Poisson counts with a given sum are binomial.
static real log_binomial(real k, real n, real p) {
  return log_poisson(k, n * p) + log_poisson(n - k, n * (1 - p));
}

// Counts geometric waits, or from a mean of 10 on takes Hoermann's transformed rejection (BTRS).
static real successes(Source* source, real n, real p) {
  real u, v, count = 0;
  for (real trials = 0; n * p < 10; ++count) {
    draw_two(source, &u, &v);
    if (!((trials += ceil(log(u) / log1p(-p))) <= n)) return count;
  }
  real spread = sqrt(n * p * (1 - p)), b = K(1.15) + K(2.53) * spread;
  real a = K(-0.0873) + K(0.0248) * b + K(0.01) * p, height = (K(2.83) + K(5.1) / b) * spread;
  real peak = log_binomial(floor((n + 1) * p), n, p);
  for (;;) {
    draw_two(source, &u, &v);
    real edge = fmin(u, 1 - u), k = floor((2 * a / edge + b) * (u - K(0.5)) + K(0.5) + n * p);
    if (k < 0 || k > n) continue;
    if (edge >= K(0.07) && v <= K(0.92) - K(4.2) / b) return k;
    if (log(v * height / (a / (edge * edge) + b)) <= log_binomial(k, n, p) - peak) return k;
  }
}

static real sample(Source* source, real n, real p) {
  if (n <= 0 || p <= 0) return 0;
  if (p >= 1 || !isfinite(n + p)) return p >= 1 ? n : n + p;
  return p > K(0.5) ? n - successes(source, n, 1 - p) : successes(source, n, p);
}
#endif

ENTRY draw(OUT(MATH, out), IN(T, first), IN(T, second), long count, Philox state) {
  long item = get_global_id(0);
  if (item >= count) return;
  Source source = {state, item};
  out[item] = sample(&source, GET(T, first + item), second ? GET(T, second + item) : 0);
}
