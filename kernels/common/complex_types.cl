// The accessors of common/types.cl for a program whose arithmetic is complex. A vec is one number,
// its real and imaginary parts in x and y. A real tensor reads as (x, 0), and is written x.

#define c32_bits ushort2
#define c64_bits float2
#define c128_bits double2
#define c32_decode(bits) (scalar)(f16_widen((bits).x), f16_widen((bits).y))
#define c64_decode(bits) TO_VEC(bits)
#define c128_decode(bits) TO_VEC(bits)
#define c32_encode(z) (ushort2)(f16_narrow((z).x), f16_narrow((z).y))
#define c64_encode(z) convert_float2(z)
#define c128_encode(z) convert_double2(z)

#define ACCESSORS_FROM(T, DECODED, ENCODED)                                                 \
  INLINE vec decode_##T(BITS(T) bits) { return DECODED; }                                   \
  INLINE BITS(T) encode_##T(vec z) { return ENCODED; }                                      \
  INLINE vec round_##T(vec z) { return decode_##T(encode_##T(z)); }                         \
  INLINE vec get_##T(global const BITS(T) * p) { return decode_##T(*p); }                   \
  INLINE void put_##T(global BITS(T) * p, vec z) { *p = encode_##T(z); }                    \
  INLINE vec load_##T(global const BITS(T) * p) { return get_##T(p); }                      \
  INLINE void store_##T(global BITS(T) * p, vec z) { put_##T(p, z); }                       \
  INLINE vec read_##T(global const BITS(T) * p, long stride, long n) { return get_##T(p); } \
  INLINE void write_##T(global BITS(T) * p, long stride, long n, vec z) { put_##T(p, z); }
#define REAL_ACCESSORS(T) \
  ACCESSORS_FROM(T, (vec)((real)T##_decode(ONE, bits), (real)0), T##_encode(ONE, z.x))
#define COMPLEX_ACCESSORS(T) ACCESSORS_FROM(T, T##_decode(bits), T##_encode(z))
DTYPES(REAL_ACCESSORS)
COMPLEX_DTYPES(COMPLEX_ACCESSORS)
