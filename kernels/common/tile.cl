// A work-group computes one tile of results, in one or several contiguous planes. It first stages
// the pixels that they need in local memory, so that overlapping windows read global memory once.
#include "common/extent.cl"

typedef struct {
  int plane, y, x;  // of its first result
  int planes;
} Tile;

INLINE Tile tile_of(const Tiling* tiling, uint group) {
  Tile tile;
  tile.x = peel(&group, tiling->tiles[1]) * tiling->results.size[1];
  tile.y = peel(&group, tiling->tiles[0]) * tiling->results.size[0];
  tile.plane = group * tiling->planes_per_tile;
  tile.planes = min(tiling->planes_per_tile, tiling->planes - tile.plane);
  return tile;
}

INLINE int area_of(Box box) { return box.size[0] * box.size[1]; }

// A quotient of the small numbers within a box, for which floats are exact enough.
#define QUOTIENT(W, i, inverse) W(convert_int)((W(convert_float)(i) + 0.5f) * (inverse))

typedef struct {
  int plane, y, x;
} Pixel;

INLINE Pixel pixel_of(Box box, int index) {
  int row = QUOTIENT(ONE, index, box.inverse[1]), plane = QUOTIENT(ONE, row, box.inverse[0]);
  Pixel p;
  p.plane = plane, p.y = row - plane * box.size[0], p.x = index - row * box.size[1];
  return p;
}

// A pixel of a box in each lane. Lanes past the last pixel repeat it.
typedef struct {
  ints index, plane, y, x;
  ints is_own;  // false for those repeats
} Pixels;

// A box's pixels are dealt out so that a warp's lie side by side in each lane.
INLINE int vectors_in(Box box, int planes) {
  return (planes * area_of(box) + 32 * LANES - 1) / (32 * LANES) * 32;
}
#define EACH_VECTOR_IN(v, box, planes) \
  for (int v = get_local_id(0); v < vectors_in(box, planes); v += GROUP)

INLINE Pixels pixels_of(Box box, int planes, int vector) {
  Pixels p;
  ints index = vector + IOTA * vectors_in(box, planes);
  p.index = min(index, (ints)(planes * area_of(box) - 1));
  p.is_own = p.index == index;
  ints row = QUOTIENT(WIDE, p.index, box.inverse[1]);
  p.plane = QUOTIENT(WIDE, row, box.inverse[0]);
  p.y = row - p.plane * box.size[0];
  p.x = p.index - row * box.size[1];
  return p;
}

// Between the lanes of a vector and an array of its type.
#define GET_LANES(type, v, array, at) \
  UNROLL for (int lane = 0; lane < LANES; ++lane) LANE(type, v, lane) = (array)[LANE(int, at, lane)]
#define PUT_LANES(type, v, array, at) \
  UNROLL for (int lane = 0; lane < LANES; ++lane)(array)[LANE(int, at, lane)] = LANE(type, v, lane)
