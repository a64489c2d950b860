// Functions of the digits of single elements.
#include "common/math.cl"

#if FLOATING

// In the stored dtype, whose steps may be wider than the arithmetic's.
static real next_after(real from, real to) {
  if (sizeof(BITS(T)) == sizeof(real) || from == to || from != from || to != to) {
    return nextafter(from, to);
  }
  BITS(T) bits = JOIN(T, _encode)(ONE, from == 0 ? copysign(from, to) : from);
  bits += from == 0 || (from < to) == (from > 0) ? 1 : -1;
  return JOIN(T, _decode)(ONE, bits);
}

#else

static scalar greatest_common_divisor(scalar first, scalar second) {
  ulong a = abs(first), b = abs(second);
  while (b) {
    ulong rest = a % b;
    a = b, b = rest;
  }
  return a;
}

static scalar least_common_multiple(scalar a, scalar b) {
  // The product wraps in the stored dtype before it loses its sign.
  return abs(ROUND(T, divide_truncating(a, greatest_common_divisor(a, b)) * b));
}

#endif
