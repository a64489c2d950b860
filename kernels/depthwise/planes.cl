// Depthwise convolution of contiguous [images, channels, height, width] tensors. A work-group
// stages the padded pixels of one tile, whose results are strips, and a work-item takes strips.
//
// The host defines:
//   ROOM          the most pixels that a stage holds
//   FILTER_ROOM   the most weights and biases of a tile's planes
//   FOLDED        whether a single long row counts as several, of `pitch` outputs
//   SPREAD        whether zeros stand between the input's pixels, as in a strided gradient
#include "common/tile.cl"
#include "depthwise/filter.cl"

// `in` points at the tile's first plane.
INLINE void stage_image(local scalar* stage, const DepthwiseFilter* f, Box box, Tile tile,
                        global const BITS(T) * in, int plane_stride) {
  int top = tile.y * ROWS * f->stride[0] - f->padding[0];
  int left = tile.x * f->stride[1] - f->padding[1];
  EACH_VECTOR_IN(v, box, tile.planes) {
    Pixels at = pixels_of(box, tile.planes, v);
    WIDE(uint) y = WIDE(as_uint)(at.y + top), x = WIDE(as_uint)(at.x + left);
    if (FOLDED) x += y * (f->pitch * f->stride[1]), y = 0;
    ints inside = -1;
    if (SPREAD) {
      inside = WIDE(as_int)(y | x) >= 0;
      inside &= (peel_each(&y, f->spread[0]) | peel_each(&x, f->spread[1])) == 0;
    }
    ints row = clamp(WIDE(as_int)(y), (ints)0, (ints)(f->in[0] - 1));
    ints column = clamp(WIDE(as_int)(x), (ints)0, (ints)(f->in[1] - 1));
    inside &= (row == WIDE(as_int)(y)) & (column == WIDE(as_int)(x));
    vec value = GATHER(T, in, at.plane * plane_stride + row * f->in[1] + column);
    value = TO_MASK(inside) ? value : (vec)0;
    PUT_LANES(scalar, value, stage, at.index);
  }
}

// A strip's plane, place and first pixel on the stage.
typedef struct {
  int plane, y, x, corner;
} Strip;

INLINE Strip strip_of(const DepthwiseFilter* f, const Tiling* tiling, int index) {
  Strip s;
  Pixel at = pixel_of(tiling->results, index);
  s.plane = at.plane, s.y = at.y * ROWS, s.x = at.x;
  s.corner = (s.plane * tiling->stage.size[0] + s.y * f->stride[0]) * tiling->stage.size[1] +
             s.x * f->stride[1];
  return s;
}

// Where pixel i of a strip's span under one column of the filter is on the stage.
INLINE int span_at(const DepthwiseFilter* f, const Tiling* tiling, Strip strip, int column, int i) {
  return strip.corner + column * f->dilation[1] + i * span_step(f) * tiling->stage.size[1];
}

// A work-item computes strips. The planes are those of all images.
ENTRY filter_planes(DepthwiseFilter f, Tiling tiling, IN(T, in), IN(T, weights), IN(T, bias),
                    OUT(T, out)) {
  local scalar stage[ROOM], filters[FILTER_ROOM];
  Tile tile = tile_of(&tiling, GROUP_ID);
  int in_plane = f.in[0] * f.in[1], out_plane = f.out[0] * f.out[1];
  int taps = TAPS * f.columns.size;
  // Each plane's weights, and then its bias.
  for (int i = get_local_id(0); i < tile.planes * (taps + 1); i += GROUP) {
    uint plane = i / (taps + 1), tap = i % (taps + 1), image = tile.plane + plane;
    uint channel = peel(&image, f.channels);
    global const BITS(T)* from =
        tap < taps ? weights + channel * taps + (f.flipped ? taps - 1 - tap : tap) : bias + channel;
    filters[i] = tap < taps || bias ? GET(T, from) : 0;
  }
  stage_image(stage, &f, tiling.stage, tile, in + tile.plane * in_plane, in_plane);
  barrier(CLK_LOCAL_MEM_FENCE);
  out += tile.plane * out_plane;
  for (int index = get_local_id(0); index < tile.planes * area_of(tiling.results); index += GROUP) {
    Strip strip = strip_of(&f, &tiling, index);
    local const scalar* filter = filters + strip.plane * (taps + 1);
    scalar sums[ROWS], span[SPAN];
    EACH(r, ROWS) sums[r] = filter[taps];
    for (int column = 0; column < f.columns.size; ++column) {
      EACH(i, SPAN) span[i] = stage[span_at(&f, &tiling, strip, column, i)];
      EACH(t, TAPS) {
        scalar weight = filter[t * f.columns.size + column];
        EACH(r, ROWS) sums[r] += weight * span[r * STEP + t];
      }
    }
    int x = tile.x + strip.x, at = (tile.y * ROWS + strip.y) * f.pitch + x;
    EACH(r, ROWS) {
      if (x < f.pitch && at < out_plane) PUT(T, out + (strip.plane * out_plane + at), sums[r]);
      at += f.pitch;
    }
  }
}

// The weights' gradient. The planes are one channel's, and a work-item sums one column of taps over
// some of the tile's strips. `partials` is [tiles, channels, taps].
ENTRY plane_taps(DepthwiseFilter f, Tiling tiling, Box outputs, IN(T, in), IN(T, grad),
                 OUT(MATH, partials)) {
  local scalar stage[ROOM], grads[ROOM / 2];
  uint group = GROUP_ID, channel = peel(&group, f.channels);
  Tile tile = tile_of(&tiling, group);
  int in_plane = f.in[0] * f.in[1], out_plane = f.out[0] * f.out[1], channels = f.channels.size;
  int plane = tile.plane * channels + channel;
  stage_image(stage, &f, tiling.stage, tile, in + plane * in_plane, channels * in_plane);
  grad += plane * out_plane;
  EACH_VECTOR_IN(v, outputs, tile.planes) {
    Pixels at = pixels_of(outputs, tile.planes, v);
    ints x = at.x + tile.x, pixel = (at.y + tile.y * ROWS) * f.pitch + x;
    vec value =
        GATHER(T, grad, at.plane * channels * out_plane + min(pixel, (ints)(out_plane - 1)));
    value = TO_MASK((x < f.pitch) & (pixel < out_plane)) ? value : (vec)0;
    PUT_LANES(scalar, value, grads, at.index);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  int id = get_local_id(0), columns = f.columns.size, members = GROUP / columns;
  int column = id / members, strips = column < columns ? tile.planes * area_of(tiling.results) : 0;
  scalar sums[TAPS], span[SPAN];
  EACH(t, TAPS) sums[t] = 0;
  for (int index = id % members; index < strips; index += members) {
    Strip strip = strip_of(&f, &tiling, index);
    EACH(i, SPAN) span[i] = stage[span_at(&f, &tiling, strip, column, i)];
    EACH(r, ROWS) {
      scalar slope =
          grads[(strip.plane * outputs.size[0] + strip.y + r) * outputs.size[1] + strip.x];
      EACH(t, TAPS) sums[t] += slope * span[r * STEP + t];
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(t, TAPS) stage[id * TAPS + t] = sums[t];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int tap = id; tap < TAPS * columns; tap += GROUP) {
    local const scalar* parts = stage + tap % columns * members * TAPS + tap / columns;
    scalar total = 0;
    for (int member = 0; member < members; ++member) total += parts[member * TAPS];
    partials[(long)GROUP_ID * TAPS * columns + tap] = total;
  }
}
