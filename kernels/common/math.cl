// Maths on vecs, for every kernel and for pointwise expressions.
#include "common/integers.cl"
#include "common/number.cl"

#if COMPLEX
#include "common/complex.cl"
#else

// A comparison as 1 or 0, since on vectors it gives -1.
#define truth(condition) ((condition) ? (vec)1 : (vec)0)

#if FLOATING
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY
#elif SCALAR_BITS == 64
#define HIGHEST ((scalar)(-1) < 0 ? (scalar)LONG_MAX : (scalar)ULONG_MAX)
#define LOWEST (~HIGHEST)
#else
#define LOWEST INT_MIN
#define HIGHEST INT_MAX
#endif

// These pass NaN on, as PyTorch's do and OpenCL's do not.
INLINE vec maximum(vec a, vec b) { return a > b || a != a ? a : b; }
INLINE vec minimum(vec a, vec b) { return a < b || a != a ? a : b; }

#if !FLOATING

INTEGER_DIVISION_AND_POWER(vec, )

#else

#if CPU_SCHEDULE && SCALAR_BITS == 32
#include "common/math_cpu.cl"
#else
#define exp_of_negative exp
#endif

INLINE vec divide_truncating(vec a, vec b) { return trunc(divided(a, b)); }
INLINE vec modulo_truncating(vec a, vec b) { return fmod(a, b); }

// Python's floor division, whose quotient agrees with the remainder's sign.
INLINE vec divide_flooring(vec a, vec b) {
  vec rest = fmod(a, b);
  vec quotient = divided(a - rest, b) - truth(rest != 0 && (rest < 0) != (b < 0));
  return b == 0 ? a / b : quotient == 0 ? copysign((vec)0, a / b) : rint(quotient);
}

INLINE vec sigmoid(vec x) { return 1 / (1 + exp(-x)); }
INLINE vec normal_cdf(vec x) { return K(0.5) + K(0.5) * erf(x * K(0.70710678118654752)); }
INLINE vec normal_pdf(vec x) { return K(0.39894228040143268) * exp(K(-0.5) * x * x); }

// GELU's tanh approximation is x * sigmoid(gelu_logit(x)).
INLINE vec gelu_logit(vec x) { return K(1.5957691216057308) * x * (1 + K(0.044715) * x * x); }

INLINE vec gelu_tanh_slope(vec x) {
  vec s = sigmoid(gelu_logit(x));
  return s + x * s * (1 - s) * K(1.5957691216057308) * (1 + K(0.134145) * x * x);
}

INLINE vec softplus(vec x) { return maximum(x, 0) + log1p(exp(-fabs(x))); }
INLINE vec log_add_exp(vec a, vec b) {
  return maximum(a, b) + log1p(exp(a == b ? (vec)0 : -fabs(a - b)));
}

// x * y, where a zero x wins over anything but NaN.
INLINE vec zero_wins(vec x, vec y, vec checked) {
  return checked != checked ? checked : x == 0 ? (vec)0 : x * y;
}

INLINE vec linear_blend(vec from, vec to, vec weight) {
  return fabs(weight) < K(0.5) ? from + weight * (to - from) : to - (to - from) * (1 - weight);
}

INLINE vec modulo_flooring(vec a, vec b) {
  vec rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

#endif
#endif
