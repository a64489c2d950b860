// A work-group copies one TILE by TILE square between a source that is contiguous along y and a
// target that is contiguous along x: through local memory (gpu), or registers (cpu).
//
// The host defines:
//   TILE   the side of that square
#include "common/extent.cl"
#if CPU_SCHEDULE
#include "common/transpose.cl"
#endif

ENTRY transpose(Transposition layout, OUT(T, to), IN(T, from)) {
  uint rest = GROUP_ID;
  int left = peel(&rest, layout.tiles_x) * TILE, top = peel(&rest, layout.tiles_y) * TILE;
  int inner = peel(&rest, layout.batch[0]);
  to += inner * layout.to_batch[0] + (int)rest * layout.to_batch[1];
  from += inner * layout.from_batch[0] + (int)rest * layout.from_batch[1];
  to += top * layout.to_stride + left;
  from += left * layout.from_stride + top;
  int width = min(TILE, layout.width - left), height = min(TILE, layout.height - top);
#if CPU_SCHEDULE
  // Whole lines are read and written at a time, since power-of-two strides evict each other.
  vec square[TILE][TILE / 8];
  for (int x = 0; x < width; x += 8) {
    for (int y = 0; y < height; y += 8) {
      vec v[8];
      UNROLL for (int i = 0; i < 8; ++i) {
        v[i] = READ(T, from + min(x + i, width - 1) * layout.from_stride + y, 1, height - y);
      }
      transpose8(v);
      UNROLL for (int i = 0; i < 8; ++i) square[y + i][x / 8] = v[i];
    }
  }
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; x += 8) {
      WRITE(T, to + y * layout.to_stride + x, 1, width - x, square[y][x / 8]);
    }
  }
#else
  local scalar square[TILE][TILE + 1];
  int lane = get_local_id(0) % TILE, first = get_local_id(0) / TILE;
  for (int x = first; x < TILE; x += GROUP / TILE) {
    if (x < width && lane < height) square[x][lane] = GET(T, from + x * layout.from_stride + lane);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int y = first; y < TILE; y += GROUP / TILE) {
    if (y < height && lane < width) PUT(T, to + y * layout.to_stride + lane, square[lane][y]);
  }
#endif
}
