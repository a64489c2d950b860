// Interpolation of contiguous [planes, depth, height, width, channels] volumes. Every filter is a
// table of weights for each axis, so one kernel applies them all, forward and backward. Each
// kernel says what its work-items compute.
//
// The host defines:
//   PIXEL          the images' dtype, where T is that of the arithmetic
//   BACKWARD       whether to compute the gradient, which goes from the outputs to the inputs
//   WEIGHTED       false for the nearest pixel, which needs no weights
//   WHOLE_PIXELS   whether a work-item goes through all the channels of its pixel
//   ROOM           the most vectors that a stage holds
#include "common/math.cl"
#include "common/tile.cl"
#include "common/volume.cl"

#ifdef KERNEL_make_tables
// PyTorch rounds each step of a position, and a position decides which pixels are read.
#pragma OPENCL FP_CONTRACT OFF

// Keys's kernel.
INLINE real cubic(real x, real a) {
  x = fabs(x);
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

INLINE real sinc(real x) { return x == 0 ? 1 : sinpi(x) / (PI * x); }

INLINE real position(int out, real scale, bool corners) {
  return corners ? scale * out : scale * (out + K(0.5)) - K(0.5);
}

// From x up to y. Neither falls as `out` grows.
INLINE int2 span_of(ResampleAxis a, int out, real scale, bool corners) {
  int last = a.in.size - 1;
  if (a.filter <= NEAREST_EXACT) {
    int only = min((int)((out + (a.filter == NEAREST ? 0.0f : 0.5f)) * (float)scale), last);
    return (int2)(only, only + 1);
  }
  if (a.filter <= CUBIC) {
    int left = min((int)floor(position(out, scale, corners)), last), more = a.filter == CUBIC;
    if (!more) left = max(left, 0);
    return (int2)(max(left - more, 0), min(left + 1 + more, last) + 1);
  }
  real middle = scale * (out + K(0.5)), reach = (a.filter - CUBIC) * fmax(scale, 1);
  int begin = clamp((int)(middle - reach + K(0.5)), 0, last);
  return (int2)(begin, clamp((int)(middle + reach + K(0.5)), begin, min(last + 1, begin + a.taps)));
}

INLINE void weigh(ResampleAxis a, int out, real scale, bool corners, int2 span,
                  global real* weights) {
  for (int i = 0; i < a.taps; ++i) weights[i] = a.filter <= NEAREST_EXACT;
  if (a.filter == LINEAR || a.filter == CUBIC) {
    // A tap beyond an edge lands on it.
    real x = position(out, scale, corners);
    if (a.filter == LINEAR) x = fmax(x, 0);
    int left = min((int)floor(x), (int)a.in.size - 1), more = a.filter == CUBIC;
    real t = clamp(x - left, (real)0, (real)1);
    for (int i = -more; i < 2 + more; ++i) {
      weights[clamp(left + i, span.x, span.y - 1) - span.x] += more ? cubic(t - i, K(-0.75))
                                                               : i  ? t
                                                                    : 1 - t;
    }
  } else if (a.filter > CUBIC) {
    real total = 0, middle = scale * (out + K(0.5));
    for (int i = 0; i < span.y - span.x; ++i) {
      real x = fabs((span.x + i - middle + K(0.5)) / fmax(scale, 1));
      total += weights[i] = a.filter == SMOOTH_LINEAR  ? fmax(1 - x, 0)
                            : a.filter == SMOOTH_CUBIC ? cubic(x, K(-0.5))
                            : x < 3                    ? sinc(x) * sinc(x / 3)
                                                       : 0;
    }
    for (int i = 0; i < span.y - span.x && total != 0; ++i) weights[i] /= total;
  }
}

// A work-item fills the entry of one output or one input of one axis.
ENTRY make_tables(ResampleAxes axes, OUT(i32, spans), OUT(MATH, weights), real z_scale,
                  real y_scale, real x_scale, int corners) {
  int entry = get_global_id(0), axis = (entry >= axes.y.spans_at) + (entry >= axes.x.spans_at);
  ResampleAxis a = axes.z;
  if (axis == 1) a = axes.y;
  if (axis == 2) a = axes.x;
  real scale = axis == 0 ? z_scale : axis == 1 ? y_scale : x_scale;
  int own = entry - a.spans_at, in = own - a.out.size;
  if (in >= (int)a.in.size) return;
  int2 span;
  if (in < 0) {
    span = span_of(a, own, scale, corners);
    weigh(a, own, scale, corners, span, weights + a.weights_at + own * a.taps);
  } else {
    // The first output that ends after the input, and the first that begins after it.
    for (int side = 0; side < 2; ++side) {
      int low = 0;
      for (int high = a.out.size; low < high;) {
        int middle = low + (high - low) / 2;
        int2 found = span_of(a, middle, scale, corners);
        if ((side ? found.x : found.y) > in)
          high = middle;
        else
          low = middle + 1;
      }
      span = (int2)(side ? span.x : low, low);
    }
  }
  vstore2(span, entry, spans);
}
#endif

// A work-item rounds a weight to as many binary places as leave the largest within 16 bits. That
// number of places comes first in the result.
ENTRY fix_weights(OUT(i32, fixed), IN(MATH, weights), IN(MATH, largest), long count) {
  long own = get_global_id(0);
  if (own >= count) return;
  int places = 0;
  while (places < 22 && *largest * (2 << places) < K(32767.5)) ++places;
  if (own == 0) fixed[0] = places;
  fixed[1 + own] = (int)round(weights[own] * (1 << places));
}

// Filters the middle axis of [rows, length, inner]. A work-item computes a vector along `inner`.
ENTRY filter_bytes(ResampleAxis a, IN(i32, spans), IN(i32, fixed), OUT(T, to), IN(T, from),
                   long inner, Extent vectors, uint items) {
  uint rest = get_global_id(0);
  if (rest >= items) return;
  long first = peel(&rest, vectors) * LANES;
  int own = peel(&rest, a.out), places = fixed[0];
  long row = rest;
  int2 span = vload2(a.spans_at + own, spans);
  vec sum = 1 << places >> 1;
  for (int i = span.x; i < span.y; ++i) {
    sum += fixed[1 + own * a.taps + i - span.x] *
           READ(T, from + (row * a.in.size + i) * inner + first, 1, inner - first);
  }
  WRITE(T, to + (row * a.out.size + own) * inner + first, 1, inner - first,
        clamp(sum >> places, (vec)0, (vec)255));
}

#if defined(KERNEL_resample) || defined(KERNEL_resample_rows)
INLINE Extents volume_of(const ResampleAxes* a, bool of_inputs) {
  Extents inputs = {a->z.in, a->y.in, a->x.in}, outputs = {a->z.out, a->y.out, a->x.out};
  if (of_inputs) return inputs;
  return outputs;
}

// The sources of the result `own` along one axis, and the weight of source i among them.
INLINE int2 sources_of(ResampleAxis a, global const int* spans, int own) {
  return BACKWARD ? vload2(a.spans_at + a.out.size + own, spans) : vload2(a.spans_at + own, spans);
}

INLINE scalar weight_of(ResampleAxis a, global const int* spans, global const scalar* weights,
                        int own, int2 sources, int i) {
  if (!WEIGHTED) return 1;
  if (BACKWARD) return weights[a.weights_at + i * a.taps + own - spans[2 * (a.spans_at + i)]];
  return weights[a.weights_at + own * a.taps + i - sources.x];
}
#endif

// A work-item computes a vector of one pixel: of its channels, or if it has only one, of the
// planes.
ENTRY resample(ResampleAxes a, IN(i32, spans), IN(MATH, weights), OUT(PIXEL, to), IN(PIXEL, from),
               long planes, long channels, Extent vectors, uint items) {
  uint rest = get_global_id(0);
  if (rest >= items) return;
  long channel = peel(&rest, vectors) * LANES;
  Extents source = volume_of(&a, !BACKWARD), target = volume_of(&a, BACKWARD);
  Voxel own = voxel_of(target, rest);
  int z = own.z, y = own.y, x = own.x;
  long plane = channels > 1 ? own.plane : (long)own.plane * LANES;
  long count = channels > 1 ? channels - channel : planes - plane;
  long source_stride = channels > 1 ? 1 : offset_in(source, 1, 0, 0, 0);
  long target_stride = channels > 1 ? 1 : offset_in(target, 1, 0, 0, 0);
  int2 zs = sources_of(a.z, spans, z), ys = sources_of(a.y, spans, y),
       xs = sources_of(a.x, spans, x);
  if (!WEIGHTED && !BACKWARD) zs.y = zs.x + 1, ys.y = ys.x + 1, xs.y = xs.x + 1;
  do {
    vec sum = BACKWARD ? 0.0f : -0.0f;
    for (int i = zs.x; i < zs.y; ++i) {
      for (int j = ys.x; j < ys.y; ++j) {
        global const BITS(PIXEL)* row =
            from + (offset_in(source, plane, i, j, 0) * channels + channel);
        vec part = -0.0f;
        for (int k = xs.x; k < xs.y; ++k) {
          part += weight_of(a.x, spans, weights, x, xs, k) *
                  READ(PIXEL, row + k * channels, source_stride, count);
        }
        sum += weight_of(a.z, spans, weights, z, zs, i) * weight_of(a.y, spans, weights, y, ys, j) *
               part;
      }
    }
    long at = offset_in(target, plane, z, y, x) * channels + channel;
    WRITE(PIXEL, to + at, target_stride, count, sum);
    channel += LANES, count -= LANES;
  } while (WHOLE_PIXELS && channel < channels);
}

#ifdef KERNEL_resample_rows
#include "common/transpose.cl"

// Planes of one channel under the cpu schedule. A work-item computes eight rows. It first blends
// their source rows, a vector at a time. It then turns those, so that a lane is a row, and filters.
ENTRY resample_rows(ResampleAxes a, IN(i32, spans), IN(MATH, weights), OUT(PIXEL, to),
                    IN(PIXEL, from), uint rows, local vec* columns) {
  Extents source = volume_of(&a, !BACKWARD), target = volume_of(&a, BACKWARD);
  uint first = get_global_id(0) * 8;
  int count = min(rows - first, 8u), width = source.x.size, length = target.x.size;
  const vec nothing = BACKWARD ? 0.0f : -0.0f;
  for (int k = 0; k < (width + 7) / 8 * 8; ++k) columns[k] = nothing;
  for (int r = 0; r < count; ++r) {
    uint plane = first + r;
    int y = peel(&plane, target.y), z = peel(&plane, target.z);
    int2 zs = sources_of(a.z, spans, z), ys = sources_of(a.y, spans, y);
    for (int i = zs.x; i < zs.y; ++i) {
      for (int j = ys.x; j < ys.y; ++j) {
        scalar weight =
            weight_of(a.z, spans, weights, z, zs, i) * weight_of(a.y, spans, weights, y, ys, j);
        long row = offset_in(source, plane, i, j, 0);
        for (int k = 0; k < width; k += 8)
          columns[k + r] += weight * READ(PIXEL, from + row + k, 1, width - k);
      }
    }
  }
  vec v[8];
  for (int k = 0; k < width; k += 8) {
    EACH(i, 8) v[i] = columns[k + i];
    transpose8(v);
    EACH(i, 8) columns[k + i] = v[i];
  }
  to += (long)first * length;
  for (int left = 0; left < length; left += 8) {
    EACH(i, 8) {
      int x = min(left + i, length - 1);
      int2 xs = sources_of(a.x, spans, x);
      v[i] = nothing;
      COLD_LOOP for (int k = xs.x; k < xs.y; ++k) v[i] +=
          weight_of(a.x, spans, weights, x, xs, k) * columns[k];
    }
    transpose8(v);
    EACH(r, 8) {
      if (r < count) WRITE(PIXEL, to + (long)r * length + left, 1, length - left, v[r]);
    }
  }
}
#endif

// The forward pass over planes of one channel on a GPU. A work-group stages a tile's sources, for
// vectors of planes, and a work-item computes such a vector for one pixel.
ENTRY resample_tiles(ResampleAxes a, IN(i32, spans), IN(MATH, weights), OUT(T, to), IN(T, from),
                     int planes, Tiling tiling) {
  local vec stage[ROOM];
  Tile tile = tile_of(&tiling, GROUP_ID);
  int in_plane = a.y.in.size * a.x.in.size, out_plane = a.y.out.size * a.x.out.size;
  int top = spans[2 * (a.y.spans_at + tile.y)], left = spans[2 * (a.x.spans_at + tile.x)];
  for (int i = get_local_id(0); i < tile.planes * area_of(tiling.stage); i += GROUP) {
    Pixel at = pixel_of(tiling.stage, i);
    int y = min(top + at.y, (int)a.y.in.size - 1), x = min(left + at.x, (int)a.x.in.size - 1);
    ints starts = counting((tile.plane + at.plane) * LANES, planes) * in_plane;
    stage[i] = GATHER(T, from, starts + (y * (int)a.x.in.size + x));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  Pixel at = pixel_of(tiling.results, get_local_id(0));
  int y = tile.y + at.y, x = tile.x + at.x, plane = (tile.plane + at.plane) * LANES;
  if (at.plane >= tile.planes || y >= a.y.out.size || x >= a.x.out.size) return;
  int2 ys = vload2(a.y.spans_at + y, spans), xs = vload2(a.x.spans_at + x, spans);
  global const scalar* down = weights + a.y.weights_at + y * a.y.taps;
  global const scalar* across = weights + a.x.weights_at + x * a.x.taps;
  int row = (at.plane * tiling.stage.size[0] + ys.x - top) * tiling.stage.size[1] + xs.x - left;
  vec sum = -0.0f;
  for (int j = 0; j < xs.y - xs.x; ++j) {
    vec part = -0.0f;
    for (int i = 0; i < ys.y - ys.x; ++i)
      part += down[i] * stage[row + i * tiling.stage.size[1] + j];
    sum += across[j] * part;
  }
  int first = plane * out_plane + y * a.x.out.size + x;
  SCATTER(T, to + first, counting(0, planes - plane) * out_plane, planes - plane, sum);
}
