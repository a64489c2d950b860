// The float8 dtypes, which only a program that uses one includes. No step needs denormal floats.
//
// The host defines:
//   ALL_DTYPES        as DTYPES, with the float8 ones too
//   E4M3FN_OVERFLOW   the largest number's code or NaN's, as this release of PyTorch overflows
#include "common/types.cl"

#define e4m3fn_bits uchar
#define e5m2_bits uchar
#define e4m3fnuz_bits uchar
#define e5m2fnuz_bits uchar
#define e8m0fnu_bits uchar

// `W` widens a name, as in types.cl. A format has so many bits of `fraction`, and a `bias` on its
// exponent. Its `code` is its bits without the sign, and a `word` is a float's bits.
#define FLOAT8_CODECS(W)                                                                          \
  /* Code 1 is read as 1 + 2^-fraction times 2^-bias, which is half way from its true value to */ \
  /* the smallest normal number. So is every denormal code. */                                    \
  INLINE W(int) W(word_of_code)(W(int) code, int fraction, int bias) {                            \
    W(int) word = (code << (23 - fraction)) + ((127 - bias) << 23);                               \
    return min(word, W(as_int)(2 * W(as_float)(word) - as_float((128 - bias) << 23)));            \
  }                                                                                               \
  /* Adding a power of two whose last place is the format's does the rounding. Whatever is too */ \
  /* large becomes the code `top`, as does NaN. */                                                \
  INLINE W(int) W(nearest_code)(W(float) x, int fraction, int bias, int top) {                    \
    int lowest = (128 - bias) << 23, highest = (top << (23 - fraction)) + ((127 - bias) << 23);   \
    W(int) size = min(W(as_int)(x) & INT_MAX, (W(int))highest);                                   \
    W(int) power = max(size & 0x7f800000, (W(int))lowest);                                        \
    W(int) large = power + ((23 - fraction) << 23);                                               \
    W(int) steps = W(as_int)(W(as_float)(size) + W(as_float)(large)) - large;                     \
    return steps + ((power - lowest) >> (23 - fraction));                                         \
  }                                                                                               \
  INLINE W(int) W(sign_code)(W(float) x) { return W(as_int)(x) >> 24 & 0x80; }                    \
                                                                                                  \
  /* Formats with two zeros and two kinds of NaN. Only e5m2 has infinities. */                    \
  INLINE W(float) W(signed_widen)(W(uchar) bits, int fraction, int bias, int first_special) {     \
    W(int) whole = W(convert_int)(W(as_char)(bits)), code = whole & 0x7f;                         \
    W(int) word = W(word_of_code)(code, fraction, bias);                                          \
    W(int) special = code << (23 - fraction) | 0x7f800000;                                        \
    return W(as_float)((code >= first_special ? special : word) | (whole & INT_MIN));             \
  }                                                                                               \
  /* e5m2 is the upper byte of a float16. So is e4m3fn / 256, once its exponent has a fifth */    \
  /* bit, which only the carry from NaN sets. */                                                  \
  INLINE W(ushort) W(e5m2_as_half)(W(uchar) bits) { return W(convert_ushort)(bits) << 8; }        \
  INLINE W(ushort) W(e4m3fn_as_half)(W(uchar) bits) {                                             \
    W(short) whole = W(as_short)(W(e5m2_as_half)(bits)) >> 1;                                     \
    whole &= (short)~0x4000;                                                                      \
    whole |= (whole + (short)0x80) & (short)0x4000;                                               \
    return W(as_ushort)(whole);                                                                   \
  }                                                                                               \
  INLINE W(uchar) W(signed_narrow)(W(float) x, int fraction, int bias, int top) {                 \
    W(int) code = W(nearest_code)(x, fraction, bias, top);                                        \
    return W(convert_uchar)((x != x ? (W(int))0x7f : code) | W(sign_code)(x));                    \
  }                                                                                               \
                                                                                                  \
  /* Formats whose one NaN takes the place of the negative zero. */                               \
  INLINE W(float) W(fnuz_widen)(W(uchar) bits, int fraction, int bias) {                          \
    W(int) whole = W(convert_int)(W(as_char)(bits));                                              \
    W(int) word = W(word_of_code)(whole & 0x7f, fraction, bias) | (whole & INT_MIN);              \
    return W(as_float)(whole == -128 ? (W(int))0x7fc00000 : word);                                \
  }                                                                                               \
  INLINE W(uchar) W(fnuz_narrow)(W(float) x, int fraction, int bias) {                            \
    W(int) code = W(nearest_code)(x, fraction, bias, 0x80);                                       \
    return W(convert_uchar)(code == 0 ? code : code | W(sign_code)(x));                           \
  }                                                                                               \
                                                                                                  \
  /* A bare exponent, from 2^-127 on. A tie rounds up, except the one that is denormal. */        \
  INLINE W(float) W(exponent_widen)(W(uchar) bits) {                                              \
    W(int) code = W(convert_int)(bits);                                                           \
    return W(as_float)(code == 0 || code == 0xff ? code << 23 | 0x400000 : code << 23);           \
  }                                                                                               \
  INLINE W(uchar) W(exponent_narrow)(W(float) x) {                                                \
    W(int) size = min(W(as_int)(x) & INT_MAX, (W(int))0x7f800000);                                \
    return W(convert_uchar)(size == 0x400000 ? (W(int))0 : (size + 0x400000) >> 23);              \
  }
FLOAT8_CODECS(ONE)
#if LANES > 1
FLOAT8_CODECS(WIDE)
#endif

// A GPU widens float16 in one instruction, where PoCL may take a vector apart to do so.
#if CPU_SCHEDULE
#define e4m3fn_decode(W, bits) W(signed_widen)(bits, 3, 7, 0x7f)
#define e5m2_decode(W, bits) W(signed_widen)(bits, 2, 15, 0x7c)
#else
#define e4m3fn_decode(W, bits) (256 * W(f16_widen)(W(e4m3fn_as_half)(bits)))
#define e5m2_decode(W, bits) W(f16_widen)(W(e5m2_as_half)(bits))
#endif
#define e4m3fnuz_decode(W, bits) W(fnuz_widen)(bits, 3, 8)
#define e5m2fnuz_decode(W, bits) W(fnuz_widen)(bits, 2, 16)
#define e8m0fnu_decode(W, bits) W(exponent_widen)(bits)

#define e4m3fn_encode(W, x) W(signed_narrow)(W(convert_float)(x), 3, 7, E4M3FN_OVERFLOW)
#define e5m2_encode(W, x) W(signed_narrow)(W(convert_float)(x), 2, 15, 0x7c)
#define e4m3fnuz_encode(W, x) W(fnuz_narrow)(W(convert_float)(x), 3, 8)
#define e5m2fnuz_encode(W, x) W(fnuz_narrow)(W(convert_float)(x), 2, 16)
#define e8m0fnu_encode(W, x) W(exponent_narrow)(W(convert_float)(x))

FLOAT8_DTYPES(ACCESSORS)
#undef DTYPES
#define DTYPES ALL_DTYPES
