// The gpu schedule's pooling of contiguous planes. A work-group stages the sources of one tile, and
// a work-item computes a vector of its results. Going backward, the sources are the windows.
#include "common/math.cl"
#include "common/tile.cl"

INLINE ints bound_of(Reach reach, ints result, int shift) {
  WIDE(uint) bound = WIDE(as_uint)(max(result * reach.step + shift, (ints)0));
  peel_each(&bound, reach.divisor);
  return min(WIDE(as_int)(bound), (ints)reach.sources);
}

// Declares `tile`, and the `top` and `left` of its stage.
#define OPEN_TILE                                                    \
  const Tile tile = tile_of(&p.tiling, GROUP_ID);                    \
  const int top = bound_of(p.reach[0], tile.y, p.reach[0].begin).s0; \
  const int left = bound_of(p.reach[1], tile.x, p.reach[1].begin).s0
#define PLANE(side) (p.reach[0].side * p.reach[1].side)
#define OPEN_PLANES(name, side) name += name##_offset + (long)tile.plane * PLANE(side)

// Pixels of a box whose corner is at `top` and `left`, as places in images of this size.
INLINE Pixels placed(Pixels at, int top, int left, int height, int width) {
  at.y += top, at.x += left;
  at.is_own &= (at.y < height) & (at.x < width);
  at.y = min(at.y, (ints)(height - 1)), at.x = min(at.x, (ints)(width - 1));
  return at;
}
#define PIXELS(box, top, left, side, v) \
  placed(pixels_of(p.tiling.box, tile.planes, v), top, left, p.reach[0].side, p.reach[1].side)
#define OFFSETS(at, side) ((at.plane * p.reach[0].side + at.y) * p.reach[1].side + at.x)
#define ON_STAGE(plane, y, x) \
  ((plane * p.tiling.stage.size[0] + (y) - top) * p.tiling.stage.size[1] + (x) - left)

// Stages such a block, by aligned groups of four elements.
typedef JOIN(SCALAR, 4) Quad;
INLINE void stage_block(local Quad* stage, global const BITS(T) * from, int count) {
  global const JOIN(BITS(T), 4)* quads = (global const JOIN(BITS(T), 4)*)from;
  for (int i = get_local_id(0), last = count / 4 - 1; i <= last; i += 2 * GROUP) {
    int other = min(i + GROUP, last);
    vec x = TO_VEC(JOIN(T, _decode)(WIDE, (WIDE(BITS(T)))(quads[i], quads[other])));
    stage[i] = x.lo, stage[other] = x.hi;
  }
}
#define DECLARE_STAGE         \
  local Quad quads[ROOM / 4]; \
  local scalar* stage = (local scalar*)quads
#define STAGE_BLOCK(from)                     \
  stage_block(                                \
      quads, from + top * p.reach[1].sources, \
      tile.planes * min(area_of(p.tiling.stage), PLANE(sources) - top * p.reach[1].sources))

#ifdef KERNEL_max_pool
// An index is a place within the plane. The first maximum wins, and the last NaN.
ENTRY max_pool(TiledPooling p, IN(T, in), OUT(T, out), OUT(i64, indices)) {
  DECLARE_STAGE;
  OPEN_TILE;
  OPEN_PLANES(in, sources), OPEN_PLANES(out, results), OPEN_PLANES(indices, results);
  if (p.is_block) {
    STAGE_BLOCK(in);
  } else {
    EACH_VECTOR_IN(v, p.tiling.stage, tile.planes) {
      Pixels at = PIXELS(stage, top, left, sources, v);
      vec x = GATHER(T, in, OFFSETS(at, sources));
      PUT_LANES(scalar, x, stage, at.index);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_VECTOR_IN(v, p.tiling.results, tile.planes) {
    Pixels at = PIXELS(results, tile.y, tile.x, results, v);
    vec best = LOWEST, value;
    ints place = -1;
    for (int i = p.reach[0].begin; i < p.reach[0].end; i += p.dilation[0]) {
      ints y = at.y * p.reach[0].step + i, row = ON_STAGE(at.plane, y, 0);
      ints has_row = WIDE(as_uint)(y) < (uint)p.reach[0].sources;
      for (int j = p.reach[1].begin; j < p.reach[1].end; j += p.dilation[1]) {
        ints x = at.x * p.reach[1].step + j;
        ints inside = has_row & (WIDE(as_uint)(x) < (uint)p.reach[1].sources);
        ints from = (row + x) & inside;
        GET_LANES(scalar, value, stage, from);
        ints better = inside & (WIDE(convert_int)(value > best || value != value) | (place < 0));
        best = TO_MASK(better) ? value : best;
        place = better ? y * p.reach[1].sources + x : place;
      }
    }
    ints to = OFFSETS(at, results);
    WIDE(BITS(T)) bits = JOIN(T, _encode)(WIDE, best);
    UNROLL for (int i = 0; i < LANES; ++i) {
      if (!LANE(int, at.is_own, i)) continue;
      out[LANE(int, to, i)] = LANE(BITS(T), bits, i);
      indices[LANE(int, to, i)] = LANE(int, place, i);
    }
  }
}
#endif

#ifdef KERNEL_sum_pool
INLINE ints size_of(Reach windows, int padding, ints window, bool count_padding) {
  if (!count_padding) {
    return bound_of(windows, window, windows.end) - bound_of(windows, window, windows.begin);
  }
  ints corner = window * windows.step;
  return min(corner + windows.end, (ints)(windows.sources + padding)) - corner - windows.begin;
}
#define SIZE(d, window) size_of(p.windows[d], p.padding[d], window, count_padding)
#define DIVISOR(at) (divisor ? (vec)divisor : TO_VEC(SIZE(0, at.y) * SIZE(1, at.x)))

// An average, or with BACKWARD its gradient. With CHOOSES too, it is the gradient of a maximum:
// each pixel collects from the windows that chose it, so no atomics are needed.
ENTRY sum_pool(TiledPooling p, IN(T, from), OUT(T, to), IN(i64, indices), int count_padding,
               int divisor) {
  DECLARE_STAGE;
  local int choices[CHOOSES ? ROOM : 1];
  OPEN_TILE;
  OPEN_PLANES(from, sources), OPEN_PLANES(indices, sources), OPEN_PLANES(to, results);
  if (!BACKWARD && p.is_block) {
    STAGE_BLOCK(from);
  } else {
    EACH_VECTOR_IN(v, p.tiling.stage, tile.planes) {
      Pixels at = PIXELS(stage, top, left, sources, v);
      ints offsets = OFFSETS(at, sources), chosen;
      vec x = GATHER(T, from, offsets);
      if (CHOOSES) {
        GET_LANES(int, chosen, indices, offsets);
        PUT_LANES(int, chosen, choices, at.index);
      } else if (BACKWARD) {
        x /= DIVISOR(at);
      }
      PUT_LANES(scalar, x, stage, at.index);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_VECTOR_IN(v, p.tiling.results, tile.planes) {
    Pixels at = PIXELS(results, tile.y, tile.x, results, v);
    ints y = bound_of(p.reach[0], at.y, p.reach[0].begin);
    ints x = bound_of(p.reach[1], at.x, p.reach[1].begin);
    ints rows = bound_of(p.reach[0], at.y, p.reach[0].end) - y;
    ints columns = bound_of(p.reach[1], at.x, p.reach[1].end) - x;
    ints corner = ON_STAGE(at.plane, y, x), chosen;
    vec sum = 0, value;
    for (int i = 0; i < p.reach[0].most; ++i) {
      for (int j = 0; j < p.reach[1].most; ++j) {
        ints counts = (i < rows) & (j < columns);
        ints place = (corner + (i * p.tiling.stage.size[1] + j)) & counts;
        GET_LANES(scalar, value, stage, place);
        if (CHOOSES) {
          GET_LANES(int, chosen, choices, place);
          counts &= chosen == at.y * p.reach[1].results + at.x;
        }
        sum += TO_MASK(counts) ? value : (vec)0;
      }
    }
    if (!BACKWARD) sum = divided(sum, DIVISOR(at));
    ints offsets = OFFSETS(at, results);
    WIDE(BITS(T)) bits = JOIN(T, _encode)(WIDE, sum);
    UNROLL for (int i = 0; i < LANES; ++i) {
      if (LANE(int, at.is_own, i)) to[LANE(int, offsets, i)] = LANE(BITS(T), bits, i);
    }
  }
}
#endif
