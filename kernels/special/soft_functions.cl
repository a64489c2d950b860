// The functions of float64 that rotary embeddings need, for devices that lack it. Each is a series
// with 11 bits to spare, and so within one place, but for a power near the ends of the range.
#include "special/soft_double.cl"

static Wide whole(int n) { return wide(abs(n), 0, n < 0); }
static Wide over_whole(Wide x, uint n) { return wide(x.digits / n, x.power, x.is_negative); }

// x + n ln 2. The first part of ln 2 is short, so that its multiples are exact.
static Wide plus_ln2s(Wide x, int n) {
  x = wide_sum(x, wide_product(whole(n), wide(0xb17217f7d1ul, -40, false)));
  return wide_sum(x, wide_product(whole(n), wide(0xcf79abc9e3b39804ul, -104, false)));
}

static long exp_of_wide(Wide x) {
  if (x.power > 10 - 64) return x.is_negative ? 0 : SOFT_INFINITY;
  int n = long_from_double(narrowed(wide_product(x, wide(0xb8aa3b295c17f0bcul, -63, false))));
  Wide rest = plus_ln2s(x, -n), sum = whole(1);
  _Pragma("nounroll") for (int i = 20; i > 0; --i) {
    sum = wide_sum(whole(1), over_whole(wide_product(sum, rest), i));
  }
  sum.power += n;
  return narrowed(sum);
}

// Of a positive number, as twice the inverse tanh of (x - 1) / (x + 1).
static Wide log_of_wide(Wide x) {
  int n = x.power + 63 + (x.digits > 0xb5ul << 56);
  x.power -= n;
  Wide z = wide_quotient_of(wide_sum(x, whole(-1)), wide_sum(x, whole(1)));
  Wide square = wide_product(z, z), sum = whole(0);
  _Pragma("nounroll") for (int i = 25; i > 0; i -= 2) {
    sum = wide_sum(over_whole(whole(2), i), wide_product(sum, square));
  }
  return plus_ln2s(wide_product(sum, z), n);
}

static long soft_exp(long x) { return is_nan(x) ? x : exp_of_wide(widened(x)); }

static long soft_log(long x) {
  if (!soft_abs(x)) return soft_neg(SOFT_INFINITY);
  return x < 0 ? SOFT_NAN : is_finite(x) ? narrowed(log_of_wide(widened(x))) : x;
}

static long soft_pow(long x, long y) {
  long size = soft_abs(x);
  if (x == SOFT_ONE || !soft_abs(y)) return SOFT_ONE;
  if (is_nan(x) || is_nan(y)) return SOFT_NAN;
  Wide exponent = widened(y);
  // The place of its last digit that is set. Infinity counts as even.
  int last = exponent.power + 63 - clz(exponent.digits & -exponent.digits);
  long sign = last == 0 ? x & LONG_MIN : 0;
  if (size == SOFT_ONE && last >= 0) return sign | SOFT_ONE;
  if (!size || !is_finite(x) || !is_finite(y))
    return sign | ((size > SOFT_ONE) == (y > 0) ? SOFT_INFINITY : 0);
  if (x < 0 && last < 0) return SOFT_NAN;
  return sign | exp_of_wide(wide_product(exponent, log_of_wide(widened(size))));
}

// The binary digits of 2 / pi, after two words of zeros.
constant ulong kTwoOverPi[] = {0,
                               0,
                               0xa2f9836e4e441529ul,
                               0xfc2757d1f534ddc0ul,
                               0xdb6295993c439041ul,
                               0xfe5163abdebbc561ul,
                               0xb7246e3a424dd2e0ul,
                               0x06492eea09d1921cul,
                               0xfe1deb1cb129a73eul,
                               0xe88235f52ebb4484ul,
                               0xe99c7026b45f7e41ul,
                               0x3991d639835339f4ul,
                               0x9c845f8bbdf9283bul,
                               0x1ff897ffde05980ful,
                               0xef2f118b5a0a6d1ful,
                               0x6d367ecf27cb09b7ul,
                               0x4f463f669e5fea2dul,
                               0x7527bac7ebe5f17bul,
                               0x3d0739f78a5292eaul,
                               0x6bfb5fb11f8d5d08ul,
                               0x56033046fc7b6babul};

static ulong digits_from(int place) {
  return kTwoOverPi[place / 64] << place % 64 |
         kTwoOverPi[place / 64 + 1] >> 1 >> (63 - place % 64);
}

// The sine of |x| and so many quarter turns. Payne and Hanek's reduction multiplies by only those
// digits of 2 / pi that reach the last two bits of the quarter turns, and their fraction.
static long sine_after(long x, uint quarters) {
  Wide angle = widened(soft_abs(x));
  if (angle.power > -65) {
    int place = angle.power + 126;
    ulong middle = digits_from(place + 64), low = mul_hi(angle.digits, digits_from(place + 128));
    ulong high = angle.digits * digits_from(place) + mul_hi(angle.digits, middle);
    low += angle.digits * middle, high += low < angle.digits * middle;
    quarters += (high + (1ul << 61)) >> 62;
    high = high << 2 | low >> 62, low <<= 2;
    bool is_negative = high >> 63;
    if (is_negative) high = ~high, low = ~low;
    Wide fraction = wide_sum(wide(high, -64, is_negative), wide(low, -128, is_negative));
    angle = wide_product(fraction, wide(0xc90fdaa22168c235ul, -63, false));
  }
  Wide square = wide_product(angle, angle), sum = whole(1);
  square.is_negative = true;
  _Pragma("nounroll") for (int i = 21 - quarters % 2; i > 1; i -= 2) {
    sum = wide_sum(whole(1), over_whole(wide_product(sum, square), i * (i - 1)));
  }
  if (quarters % 2 == 0) sum = wide_product(sum, angle);
  sum.is_negative ^= quarters >> 1 & 1;
  return narrowed(sum);
}

static long soft_sin(long x) { return is_finite(x) ? sine_after(x, 0) ^ (x & LONG_MIN) : SOFT_NAN; }
static long soft_cos(long x) { return is_finite(x) ? sine_after(x, 1) : SOFT_NAN; }
