// The eigenvalues of the 2 by 2 matrix [a b; c d].
#include "eig/reflector.cl"

// They are d + far + i imaginary and d + near - i imaginary. `*imaginary` is positive for a real
// matrix's conjugate pair, and otherwise zero. The first has the eigenvector (it - d, c).
INLINE void find_roots(scalar a, scalar b, scalar c, scalar d, scalar* far, scalar* near,
                       real* imaginary) {
  scalar mean = (a - d) / 2;
  real unit = unit_near(fmax(pivot_size(mean), sqrt(pivot_size(b)) * sqrt(pivot_size(c))));
  // b and c may be far apart, so the larger takes its part of the unit first.
  bool b_is_larger = pivot_size(b) > pivot_size(c);
  real own = unit_near(pivot_size(b_is_larger ? b : c));
  scalar product = times((b_is_larger ? b : c) / own, (b_is_larger ? c : b) / unit * own / unit);
  mean /= unit;
  scalar square = times(mean, mean) + product;
#if COMPLEX
  real large = sqrt((fabs(square.x) + magnitude(square)) / 2);
  real small = large > 0 ? square.y / (2 * large) : 0;
  scalar root = square.x >= 0 ? (scalar)(large, small) : (scalar)(small, large);
  scalar sum = mean.x * root.x + mean.y * root.y < 0 ? mean - root : mean + root;
  *imaginary = 0;
#else
  scalar sum = square < 0 ? mean : mean + copysign(sqrt(square), mean);
  *imaginary = square < 0 ? sqrt(-square) * unit : 0;
#endif
  *far = sum * unit;
  *near = *imaginary > 0 || is_zero(sum) ? *far : -over(product, sum) * unit;
}
