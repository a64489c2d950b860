// The gpu schedule's pooling of contiguous planes. A work-group stages the sources of one tile, and
// a work-item computes a vector of its results. Going backward, the sources are the windows.
//
// The host defines:
//   ROOM       the most pixels that a stage holds
//   BACKWARD   whether sum_pool computes a gradient
//   CHOOSES    whether that is the gradient of a maximum
#include "common/math.cl"
#include "common/tile.cl"

INLINE ints bound_of(Reach reach, ints result, int shift) {
  WIDE(uint) bound = WIDE(as_uint)(max(result * reach.step + shift, (ints)0));
  peel_each(&bound, reach.divisor);
  return min(WIDE(as_int)(bound), (ints)reach.sources);
}

// A tile's results or its sources: a box at `top` and `left` in some planes of `height` by `width`.
typedef struct {
  Box box;
  int first_plane, planes, top, left, height, width;
} Region;

INLINE Region results_of(const TiledPooling* p, uint group) {
  Tile tile = tile_of(&p->tiling, group);
  Region r;
  r.box = p->tiling.results, r.first_plane = tile.plane, r.planes = tile.planes;
  r.top = tile.y, r.left = tile.x, r.height = p->reach[0].results, r.width = p->reach[1].results;
  return r;
}

INLINE Region sources_of(const TiledPooling* p, Region results) {
  Region r;
  r.box = p->tiling.stage, r.first_plane = results.first_plane, r.planes = results.planes;
  r.top = bound_of(p->reach[0], results.top, p->reach[0].begin).s0;
  r.left = bound_of(p->reach[1], results.left, p->reach[1].begin).s0;
  r.height = p->reach[0].sources, r.width = p->reach[1].sources;
  return r;
}

// One vector of a region's pixels, as places in its planes.
INLINE Pixels placed(Region r, int vector) {
  Pixels at = pixels_of(r.box, r.planes, vector);
  at.y += r.top, at.x += r.left;
  at.is_own &= (at.y < r.height) & (at.x < r.width);
  at.y = min(at.y, (ints)(r.height - 1)), at.x = min(at.x, (ints)(r.width - 1));
  return at;
}

// Where a region's planes start in their tensor, and how far from there some pixels are.
INLINE long start_of(Region r) { return (long)r.first_plane * (r.height * r.width); }
INLINE ints offsets_of(Region r, Pixels at) {
  return (at.plane * r.height + at.y) * r.width + at.x;
}

INLINE ints on_stage(Region sources, ints plane, ints y, ints x) {
  return (plane * sources.box.size[0] + y - sources.top) * sources.box.size[1] + x - sources.left;
}

// Stages sources that are one aligned block of their tensor, four elements at a time.
typedef JOIN(SCALAR, 4) Quad;
INLINE void stage_block(local Quad* stage, global const BITS(T) * from, Region r) {
  global const JOIN(BITS(T), 4)* quads = (global const JOIN(BITS(T), 4)*)(from + r.top * r.width);
  int count = r.planes * min(area_of(r.box), r.height * r.width - r.top * r.width);
  for (int i = get_local_id(0), last = count / 4 - 1; i <= last; i += 2 * GROUP) {
    int other = min(i + GROUP, last);
    vec x = DECODE(T, (WIDE(BITS(T)))(quads[i], quads[other]));
    stage[i] = x.lo, stage[other] = x.hi;
  }
}

// An index is a place within the plane. The first maximum wins, and the last NaN.
ENTRY max_pool(TiledPooling p, IN(T, in), OUT(T, out), OUT(i64, indices)) {
  local Quad quads[ROOM / 4];
  local scalar* stage = (local scalar*)quads;
  Region results = results_of(&p, GROUP_ID), sources = sources_of(&p, results);
  in += start_of(sources);
  out += start_of(results);
  indices += start_of(results);
  if (p.is_block) {
    stage_block(quads, in, sources);
  } else {
    EACH_VECTOR_IN(v, sources.box, sources.planes) {
      Pixels at = placed(sources, v);
      vec x = GATHER(T, in, offsets_of(sources, at));
      PUT_LANES(scalar, x, stage, at.index);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_VECTOR_IN(v, results.box, results.planes) {
    Pixels at = placed(results, v);
    vec best = LOWEST, value;
    ints place = -1;
    for (int i = p.reach[0].begin; i < p.reach[0].end; i += p.dilation[0]) {
      ints y = at.y * p.reach[0].step + i, row = on_stage(sources, at.plane, y, 0);
      ints has_row = WIDE(as_uint)(y) < (uint)sources.height;
      for (int j = p.reach[1].begin; j < p.reach[1].end; j += p.dilation[1]) {
        ints x = at.x * p.reach[1].step + j;
        ints inside = has_row & (WIDE(as_uint)(x) < (uint)sources.width);
        ints from = (row + x) & inside;
        GET_LANES(scalar, value, stage, from);
        ints better = inside & (WIDE(convert_int)(value > best || value != value) | (place < 0));
        best = TO_MASK(better) ? value : best;
        place = better ? y * sources.width + x : place;
      }
    }
    ints to = offsets_of(results, at);
    WIDE(BITS(T)) bits = JOIN(T, _encode)(WIDE, best);
    UNROLL for (int i = 0; i < LANES; ++i) {
      if (!LANE(int, at.is_own, i)) continue;
      out[LANE(int, to, i)] = LANE(BITS(T), bits, i);
      indices[LANE(int, to, i)] = LANE(int, place, i);
    }
  }
}

INLINE ints size_of(Reach windows, int padding, ints window, bool count_padding) {
  if (!count_padding) {
    return bound_of(windows, window, windows.end) - bound_of(windows, window, windows.begin);
  }
  ints corner = window * windows.step;
  return min(corner + windows.end, (ints)(windows.sources + padding)) - corner - windows.begin;
}

INLINE vec divisor_of(const TiledPooling* p, Pixels at, bool count_padding, int given) {
  return given ? (vec)given
               : TO_VEC(size_of(p->windows[0], p->padding[0], at.y, count_padding) *
                        size_of(p->windows[1], p->padding[1], at.x, count_padding));
}

// An average, or a gradient. In that of a maximum, each pixel collects from the windows that chose
// it, so no atomics are needed.
ENTRY sum_pool(TiledPooling p, IN(T, from), OUT(T, to), IN(i64, indices), int count_padding,
               int divisor) {
  local Quad quads[ROOM / 4];
  local scalar* stage = (local scalar*)quads;
  local int choices[CHOOSES ? ROOM : 1];
  Region results = results_of(&p, GROUP_ID), sources = sources_of(&p, results);
  from += start_of(sources);
  indices += start_of(sources);
  to += start_of(results);
  if (!BACKWARD && p.is_block) {
    stage_block(quads, from, sources);
  } else {
    EACH_VECTOR_IN(v, sources.box, sources.planes) {
      Pixels at = placed(sources, v);
      ints offsets = offsets_of(sources, at), chosen;
      vec x = GATHER(T, from, offsets);
      if (CHOOSES) {
        GET_LANES(int, chosen, indices, offsets);
        PUT_LANES(int, chosen, choices, at.index);
      } else if (BACKWARD) {
        x /= divisor_of(&p, at, count_padding, divisor);
      }
      PUT_LANES(scalar, x, stage, at.index);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_VECTOR_IN(v, results.box, results.planes) {
    Pixels at = placed(results, v);
    ints y = bound_of(p.reach[0], at.y, p.reach[0].begin);
    ints x = bound_of(p.reach[1], at.x, p.reach[1].begin);
    ints rows = bound_of(p.reach[0], at.y, p.reach[0].end) - y;
    ints columns = bound_of(p.reach[1], at.x, p.reach[1].end) - x;
    ints corner = on_stage(sources, at.plane, y, x), chosen;
    vec sum = 0, value;
    for (int i = 0; i < p.reach[0].most; ++i) {
      for (int j = 0; j < p.reach[1].most; ++j) {
        ints counts = (i < rows) & (j < columns);
        ints place = (corner + (i * sources.box.size[1] + j)) & counts;
        GET_LANES(scalar, value, stage, place);
        if (CHOOSES) {
          GET_LANES(int, chosen, choices, place);
          counts &= chosen == at.y * results.width + at.x;
        }
        sum += TO_MASK(counts) ? value : (vec)0;
      }
    }
    if (!BACKWARD) sum = divided(sum, divisor_of(&p, at, count_padding, divisor));
    ints offsets = offsets_of(results, at);
    WIDE(BITS(T)) bits = JOIN(T, _encode)(WIDE, sum);
    UNROLL for (int i = 0; i < LANES; ++i) {
      if (LANE(int, at.is_own, i)) to[LANE(int, offsets, i)] = LANE(BITS(T), bits, i);
    }
  }
}
