// float64 for devices that lack it: conversions and arithmetic, which round as IEEE 754 says. The
// arithmetic type is long, which holds the bits of the floats.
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

#define SOFT_ONE (1023l << 52)
#define SOFT_INFINITY (2047l << 52)
#define SOFT_NAN (4095l << 51)

// A finite number: `digits` times two to the `power`. Its first digit is set, unless it is zero,
// and its last one also stands for all that were cut off, so that it rounds rightly to 53.
typedef struct {
  ulong digits;
  int power, is_negative;
} Wide;

static Wide wide(ulong digits, int power, int is_negative) {
  int zeros = digits ? clz(digits) : 0;
  Wide x = {digits << zeros, digits ? power - zeros : -(1 << 20), is_negative};
  return x;
}

static Wide widened(long bits) {
  int exponent = bits >> 52 & 2047;
  return wide((bits & ((1ul << 52) - 1)) | (ulong)(exponent > 0) << 52, max(exponent, 1) - 1075,
              bits < 0);
}

static long narrowed(Wide x) {
  return nearest_float(x.digits, x.power, 52, 11) | (ulong)x.is_negative << 63;
}

static Wide wide_product(Wide a, Wide b) {
  ulong high = mul_hi(a.digits, b.digits), low = a.digits * b.digits;
  int shift = !(high >> 63);
  if (shift) high = high << 1 | low >> 63, low <<= 1;
  return wide(high | (low != 0), a.power + b.power + 64 - shift, a.is_negative ^ b.is_negative);
}

static Wide wide_sum(Wide a, Wide b) {
  bool swaps = b.power > a.power || (b.power == a.power && b.digits > a.digits);
  ulong large = swaps ? b.digits : a.digits, small = swaps ? a.digits : b.digits;
  int power = max(a.power, b.power), apart = min(power - min(a.power, b.power), 64);
  int is_negative = swaps ? b.is_negative : a.is_negative;
  small = apart == 64 ? small != 0 : small >> apart | (small << 1 << (63 - apart) != 0);
  if (a.is_negative != b.is_negative)
    return wide(large - small, power, is_negative && large != small);
  ulong sum = large + small;
  return sum < large ? wide(1ul << 63 | sum >> 1 | (sum & 1), power + 1, is_negative)
                     : wide(sum, power, is_negative);
}

// By long division. `b` is not zero.
static Wide wide_quotient_of(Wide a, Wide b) {
  ulong quotient = 0, rest = a.digits;
  bool carry = false;
  _Pragma("nounroll") for (int bit = 0; bit < 64; ++bit) {
    bool fits = carry || rest >= b.digits;
    quotient = quotient << 1 | fits, rest -= fits ? b.digits : 0;
    carry = rest >> 63, rest <<= 1;
  }
  return wide(quotient | (carry || rest), a.power - b.power - 63, a.is_negative ^ b.is_negative);
}

static long soft_abs(long x) { return x & LONG_MAX; }
static long soft_neg(long x) { return x ^ LONG_MIN; }
static bool is_finite(long x) { return soft_abs(x) < SOFT_INFINITY; }
static bool is_nan(long x) { return soft_abs(x) > SOFT_INFINITY; }

static long soft_add(long a, long b) {
  if (is_nan(a) || is_nan(b) || (!is_finite(a) && a == soft_neg(b))) return SOFT_NAN;
  return !is_finite(a) ? a : !is_finite(b) ? b : narrowed(wide_sum(widened(a), widened(b)));
}

static long soft_mul(long a, long b) {
  if (is_finite(a) && is_finite(b)) return narrowed(wide_product(widened(a), widened(b)));
  bool is_undefined = is_nan(a) || is_nan(b) || !soft_abs(a) || !soft_abs(b);
  return is_undefined ? SOFT_NAN : SOFT_INFINITY | ((a ^ b) & LONG_MIN);
}

static long soft_div(long a, long b) {
  long sign = (a ^ b) & LONG_MIN;
  if (is_nan(a) || is_nan(b) || !(is_finite(a) || is_finite(b)) || !soft_abs(a | b))
    return SOFT_NAN;
  if (!is_finite(a) || !soft_abs(b)) return sign | SOFT_INFINITY;
  return is_finite(b) ? narrowed(wide_quotient_of(widened(a), widened(b))) : sign;
}
