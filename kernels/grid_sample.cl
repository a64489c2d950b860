// A work-item takes one point of the grid, through all the channels.
//
// The host defines:
//   DIMS   2 for images, and 3 for volumes
//   TAPS   the pixels read along each axis: the nearest, two for a line, or four for a cubic
#include "common/math.cl"

enum { ZEROS, BORDER, REFLECTION };

// Along one axis. A place of -1 is outside, and a slope is by the grid's coordinate.
typedef struct {
  int place[TAPS];
  real weight[TAPS], slope[TAPS];
} Taps;

// Brings a position inside, and multiplies `*slope` by that map's own.
INLINE real folded(real x, long size, int padding, bool corners, real* slope) {
  if (padding == REFLECTION) {
    real low = corners ? 0 : K(-0.5), span = size - corners, distance = fabs(x - low);
    if (span == 0) return *slope = 0;
    real rest = fmod(distance, 2 * span);
    if ((x < low) != (rest >= span)) *slope = -*slope;
    x = low + (rest >= span ? 2 * span - rest : rest);
  }
  if (padding == ZEROS || (x > 0 && x < size - 1)) return x;
  *slope = 0;
  return x > 0 ? size - 1 : 0;
}

INLINE int place_at(real x, long size, int padding, bool corners) {
  real unused = 1, place = TAPS < 4 ? x : folded(x, size, padding, corners, &unused);
  return place >= 0 && place < size ? (int)place : -1;
}

INLINE Taps taps_at(real coordinate, long size, int padding, bool corners) {
  real slope = (size - corners) / K(2.0);
  real x = (coordinate + 1) * slope - (corners ? 0 : K(0.5));
  if (TAPS < 4) x = folded(x, size, padding, corners, &slope);
  real first = TAPS == 1 ? rint(x) : floor(x) - (TAPS == 4);
  Taps taps;
  // Mesa unrolls no loop that holds another, and fmod() is one.
  taps.place[0] = place_at(first, size, padding, corners);
#if TAPS > 1
  taps.place[1] = place_at(first + 1, size, padding, corners);
#endif
#if TAPS == 4
  taps.place[2] = place_at(first + 2, size, padding, corners);
  taps.place[3] = place_at(first + 3, size, padding, corners);
#endif
  UNROLL for (int i = 0; i < TAPS; ++i) {
    real gap = fabs(x - floor(x) - (i - (TAPS == 4))), outward = i < TAPS / 2 ? slope : -slope;
    const real a = K(-0.75);
    if (TAPS < 4) {
      taps.weight[i] = TAPS == 1 ? 1 : 1 - gap, taps.slope[i] = TAPS == 1 ? 0 : -outward;
    } else if (i == 1 || i == 2) {
      taps.weight[i] = ((a + 2) * gap - (a + 3)) * gap * gap + 1;
      taps.slope[i] = outward * (3 * (a + 2) * gap - 2 * (a + 3)) * gap;
    } else {
      taps.weight[i] = a * (((gap - 5) * gap + 8) * gap - 4);
      taps.slope[i] = outward * a * ((3 * gap - 10) * gap + 8);
    }
  }
  return taps;
}

#define LAYERS (DIMS == 3 ? TAPS : 1)

// An image has one layer.
INLINE Taps layers_at(global const BITS(T) * point, long size, int padding, bool corners) {
  if (DIMS == 3) return taps_at(GET(T, point + 2), size, padding, corners);
  Taps taps;
  taps.place[0] = 0, taps.weight[0] = 1, taps.slope[0] = 0;
  return taps;
}

INLINE bool is_inside(int z, int y, int x) { return (z | y | x) >= 0; }

INLINE real pixel_at(global const BITS(T) * image, Volume stride, long c, int z, int y, int x) {
  return GET(T, image + c * stride.c + z * stride.z + y * stride.y + x * stride.x);
}

ENTRY sample(IN(T, image), IN(T, grid), GridSampling s, OUT(T, out)) {
  long item = get_global_id(0), n = item / s.points, point = item % s.points;
  if (n >= s.size.n) return;
  image += n * s.stride.n, grid += item * DIMS;
  Taps x = taps_at(GET(T, grid), s.size.x, s.padding, s.corners),
       y = taps_at(GET(T, grid + 1), s.size.y, s.padding, s.corners),
       z = layers_at(grid, s.size.z, s.padding, s.corners);
  for (long c = 0; c < s.size.c; ++c) {
    real sum = 0;
    EACH(i, LAYERS)
      EACH(j, TAPS)
        EACH(k, TAPS) {
          if (is_inside(z.place[i], y.place[j], x.place[k]))
            sum += z.weight[i] * y.weight[j] * x.weight[k] *
                   pixel_at(image, s.stride, c, z.place[i], y.place[j], x.place[k]);
        }
    PUT(T, out + (n * s.size.c + c) * s.points + point, sum);
  }
}

// Gives the grid's gradient, and may list each tap's pixel, counted from 1, and its weight.
ENTRY sample_backward(IN(T, image), IN(T, grid), GridSampling s, IN(T, grad), OUT(T, grad_grid),
                      OUT(i64, pixels), OUT(MATH, weights)) {
  long item = get_global_id(0), n = item / s.points, point = item % s.points;
  if (n >= s.size.n) return;
  image += n * s.stride.n, grid += item * DIMS;
  Taps x = taps_at(GET(T, grid), s.size.x, s.padding, s.corners),
       y = taps_at(GET(T, grid + 1), s.size.y, s.padding, s.corners),
       z = layers_at(grid, s.size.z, s.padding, s.corners);
  real dx = 0, dy = 0, dz = 0;
  for (long c = 0; c < s.size.c && TAPS > 1; ++c) {
    real incoming = GET(T, grad + (n * s.size.c + c) * s.points + point);
    EACH(i, LAYERS)
      EACH(j, TAPS)
        EACH(k, TAPS) {
          int layer = z.place[i], row = y.place[j], column = x.place[k];
          real term = is_inside(layer, row, column)
                          ? incoming * pixel_at(image, s.stride, c, layer, row, column)
                          : 0;
          dx += term * z.weight[i] * y.weight[j] * x.slope[k];
          dy += term * z.weight[i] * y.slope[j] * x.weight[k];
          dz += term * z.slope[i] * y.weight[j] * x.weight[k];
        }
  }
  grad_grid += item * DIMS;
  PUT(T, grad_grid, dx), PUT(T, grad_grid + 1, dy);
  if (DIMS == 3) PUT(T, grad_grid + 2, dz);
  if (!pixels) return;
  EACH(i, LAYERS)
    EACH(j, TAPS)
      EACH(k, TAPS) {
        long tap = ((item * LAYERS + i) * TAPS + j) * TAPS + k;
        long pixel = ((n * s.size.z + z.place[i]) * s.size.y + y.place[j]) * s.size.x + x.place[k];
        pixels[tap] = is_inside(z.place[i], y.place[j], x.place[k]) ? 1 + pixel : 0;
        weights[tap] = z.weight[i] * y.weight[j] * x.weight[k];
      }
}
