// A reflector is P = I - tau v v^H, where v starts with 1. P^H turns a column into (image, 0, ...).
#include "linalg/matrix.cl"

// The column starts with `top`, and the rest has so many `squares`; both are scaled to about 1.
// The rest of v is the rest of the column times `*shrink`.
INLINE scalar reflector_for(scalar top, real squares, scalar* tau, scalar* shrink) {
  bool needed = squares > 0;
  real image = -copysign(sqrt(squared_magnitude(top) + squares), real_part(top));
  scalar gap = top - from_real(image);
  *tau = needed ? -gap / image : from_real(0);
  *shrink = needed ? over(from_real(1), gap) : from_real(0);
  return needed ? from_real(image) : top;
}

// A power of two near a size. Dividing by it rounds nothing, and leaves no square out of range.
INLINE real unit_near(real size) {
#if SCALAR_BITS == 64
  return fmax(as_double(as_long(size) & 0x7ff0000000000000), SMALLEST_NORMAL);
#else
  return fmax(as_float(as_int(size) & 0x7f800000), SMALLEST_NORMAL);
#endif
}
