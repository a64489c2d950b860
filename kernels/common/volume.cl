// Places in contiguous [planes, depth, height, width] volumes.
#include "common/extent.cl"

typedef struct {
  Extent z, y, x;
} Extents;

typedef struct {
  uint plane;
  int z, y, x;
} Voxel;

INLINE Voxel voxel_of(Extents v, uint index) {
  Voxel at;
  at.x = peel(&index, v.x), at.y = peel(&index, v.y), at.z = peel(&index, v.z), at.plane = index;
  return at;
}

INLINE long offset_in(Extents v, long plane, int z, int y, int x) {
  return ((plane * v.z.size + z) * v.y.size + y) * v.x.size + x;
}
