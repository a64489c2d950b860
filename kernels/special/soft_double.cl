// Exact conversions and reciprocals of float64, for devices that lack it. The arithmetic type is
// long, which holds the bits of the floats.
#include "common/math.cl"

// The nearest float to `digits` times two to the `power`, in a format with so many bits.
static ulong nearest_float(ulong digits, int power, int fraction_bits, int exponent_bits) {
  if (!digits) return 0;
  int zeros = clz(digits), most = (1 << exponent_bits) - 1;
  int exponent = power + 63 - zeros + most / 2;
  if (exponent >= most) return (ulong)most << fraction_bits;
  int dropped = 63 - fraction_bits + max(1 - exponent, 0);
  if (dropped > 64) return 0;
  digits <<= zeros;
  ulong kept = digits >> 1 >> (dropped - 1), rest = digits << (64 - dropped);
  kept += rest > 1ul << 63 || (rest == 1ul << 63 && kept & 1);
  return ((ulong)max(exponent - 1, 0) << fraction_bits) + kept;
}

// From one format to another.
static long reformat(ulong bits, int fraction_bits, int exponent_bits, int to_fraction_bits,
                     int to_exponent_bits) {
  int most = (1 << exponent_bits) - 1, exponent = bits >> fraction_bits & most;
  ulong fraction = bits & ((1ul << fraction_bits) - 1), size;
  if (exponent == most) {
    size = ((2ul << to_exponent_bits) - 2 + (fraction != 0)) << (to_fraction_bits - 1);
  } else {
    size = nearest_float(fraction | (ulong)(exponent > 0) << fraction_bits,
                         max(exponent, 1) - most / 2 - fraction_bits, to_fraction_bits,
                         to_exponent_bits);
  }
  return size | (bits >> (fraction_bits + exponent_bits) & 1)
                    << (to_fraction_bits + to_exponent_bits);
}

static long double_from_float(long bits) { return reformat(bits, 23, 8, 52, 11); }
static long float_from_double(long bits) { return reformat(bits, 52, 11, 23, 8); }
static long double_from_unsigned(long x) { return nearest_float(x, 0, 52, 11); }
static long double_from_long(long x) { return double_from_unsigned(abs(x)) | (x & LONG_MIN); }

// Towards zero. Beyond 64 bits, the lowest long, as x86 gives.
static long long_from_double(long bits) {
  int power = (bits >> 52 & 2047) - 1075;
  ulong digits = (bits & ((1ul << 52) - 1)) | 1ul << 52;
  if (power > 11) return LONG_MIN;
  ulong size = power >= 0 ? digits << power : power > -64 ? digits >> -power : 0;
  return bits < 0 ? -size : size;
}

// By long division, with a last bit that tells whether anything remains.
static long reciprocal_of_double(long bits) {
  const long infinity = 2047l << 52, sign = bits & LONG_MIN, size = bits & LONG_MAX;
  if (size == 0 || size >= infinity) return size > infinity ? bits : sign | (infinity - size);
  int exponent = size >> 52;
  ulong digits = (size & ((1ul << 52) - 1)) | (ulong)(exponent > 0) << 52;
  int shift = clz(digits) - 11;
  ulong quotient = 0, rest = 1ul << 52;
  digits <<= shift;
  for (int bit = 0; bit < 60; ++bit, rest <<= 1) {
    quotient = quotient << 1 | (rest >= digits);
    rest -= rest >= digits ? digits : 0;
  }
  return sign | nearest_float(quotient | (rest != 0), 1023 - max(exponent, 1) + shift - 59, 52, 11);
}
