// float32 functions for the cpu schedule, where drivers' own are several times slower than memory.
// Each has no branches and is within 2 ulp; the polynomials are minimax fits.
#include "common/types.cl"

// exp(x) is the result times 2 to the `*power`.
INLINE vec exp_fraction(vec x, ints* power) {
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  vec shifted = x * 1.442695041f + 0x1.8p23f, n = shifted - 0x1.8p23f;
  vec r = x - n * 0.693359375f + n * 2.121944400e-04f;
  vec p = 1.381455921e-03f * r + 8.368735202e-03f;
  p = ((p * r + 4.166838899e-02f) * r + 1.666652113e-01f) * r + 4.999999404e-01f;
  *power = WIDE(as_int)(shifted) - 0x4b400000;
  return (p * r + 1) * r + 1;
}

INLINE vec two_to_the(ints power) { return WIDE(as_float)((power + 127) << 23); }

INLINE vec inline_exp(vec x) {
  ints power;
  // At -176 both factors are zero. A product that underflows is very slow on Intel's processors.
  x = x < -104.0f ? -176.0f : x;
  vec fraction = exp_fraction(x > 89.0f ? 89.0f : x, &power);
  // Two factors, so that the result can be subnormal or infinite.
  return fraction * two_to_the(power >> 1) * two_to_the(power - (power >> 1));
}

// For x up to about 0, or NaN. Results that would be far into the subnormals are zero.
INLINE vec exp_of_negative(vec x) {
  ints power;
  vec fraction = exp_fraction(x < -88.0f ? -88.0f : x, &power);
  return fraction * two_to_the(power);
}

INLINE vec with_sign_of(vec magnitude, vec x) {
  return WIDE(as_float)(WIDE(as_int)(magnitude) | (WIDE(as_int)(x) & INT_MIN));
}

INLINE vec inline_erf(vec x) {
  vec s = x * x, t = fabs(x) > 4 ? 4 : fabs(x);
  vec near = (7.889122935e-05f * s - 8.020842215e-04f) * s + 5.189535674e-03f;
  near = ((near * s - 2.685444430e-02f) * s + 1.128360033e-01f) * s - 3.761262596e-01f;
  near = (near * s + 1.283791661e-01f) * x + x;
  // The logarithm of erfc.
  vec far = (-1.940242873e-05f * t + 4.132025933e-04f) * t - 4.060082603e-03f;
  far = ((far * t + 2.480660565e-02f) * t - 1.077648699e-01f) * t - 6.338436007e-01f;
  far = (far * t - 1.129254937e+00f) * t + 1.176265068e-04f;
  return t > 1 ? with_sign_of(1 - exp_of_negative(far), x) : near;
}

INLINE vec inline_tanh(vec x) {
  vec s = x * x, t = fabs(x);
  vec near = (-5.660788622e-03f * s + 2.060200647e-02f) * s - 5.372922868e-02f;
  near = ((near * s + 1.333132833e-01f) * s - 3.333327770e-01f) * s * t + t;
  return with_sign_of(s > 0.4f ? 1 - 2 / (inline_exp(2 * t) + 1) : near, x);
}

#undef exp
#undef erf
#undef tanh
#define exp inline_exp
#define erf inline_erf
#define tanh inline_tanh
