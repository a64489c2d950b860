// Depthwise convolution of contiguous [images, height, width, channels] tensors. A vector's lanes
// are channels, and `f.channels` counts aligned vectors. Work-items share nothing.
#include "depthwise/filter.cl"

typedef struct {
  int image, y, x;
} Strip;

INLINE Strip strip_of(Strips strips, uint index) {
  Strip s;
  s.x = peel(&index, strips.columns);
  s.y = peel(&index, strips.rows) * ROWS;
  s.image = index;
  return s;
}

// Reads `count` pixels of one column, `apart` rows from each other. One outside the image is zero.
// The nearest is loaded in its place, and no load is in a branch or behind a conversion.
INLINE void read_column(vec* pixels, int count, global const BITS(T) * images, const int size[2],
                        int depth, int image, int top, int apart, int x) {
  int nearest = clamp(x, 0, size[1] - 1), start = (image * size[0] * size[1] + nearest) * depth;
  WIDE(BITS(T)) bits[SPAN];
  UP_TO(i, 0, count, SPAN) {
    int row = clamp(top + i * apart, 0, size[0] - 1);
    bits[i] = LOAD_VECTOR(T, images + (start + row * size[1] * depth));
  }
  UP_TO(i, 0, count, SPAN) {
    bool inside = (nearest == x) & ((uint)(top + i * apart) < size[0]);
    WIDE(BITS(T)) kept = inside ? bits[i] : (WIDE(BITS(T)))0;
    pixels[i] = DECODE(T, kept);
  }
}

// The pixels that a strip has under one column of the filter.
INLINE void read_span(vec span[SPAN], global const BITS(T) * in, const DepthwiseFilter* f,
                      Strip strip, int column) {
  int top = strip.y * f->stride[0] - f->padding[0];
  int x = strip.x * f->stride[1] - f->padding[1] + column * f->dilation[1];
  read_column(span, SPAN, in, f->in, f->channels.size * LANES, strip.image, top, span_step(f), x);
}

// A work-item computes one strip of a vector of channels. The weights are [taps, channels].
ENTRY filter_channels(DepthwiseFilter f, Strips strips, IN(T, in), IN(T, weights), IN(T, bias),
                      OUT(T, out)) {
  uint index = get_global_id(0);
  int channel = peel(&index, f.channels) * LANES, depth = f.channels.size * LANES;
  if (index >= strips.count) return;
  Strip strip = strip_of(strips, index);
  in += channel, weights += channel;
  int columns = f.columns.size, last = TAPS * columns - 1;
  vec sums[ROWS], span[SPAN], start = bias ? LOAD(T, bias + channel) : (vec)0;
  EACH(r, ROWS) sums[r] = start;
  for (int column = 0; column < columns; ++column) {
    WIDE(BITS(T)) stored[TAPS];
    EACH(t, TAPS) {
      int tap = t * columns + column;
      stored[t] = LOAD_VECTOR(T, weights + (f.flipped ? last - tap : tap) * depth);
    }
    read_span(span, in, &f, strip, column);
    EACH(t, TAPS) {
      vec weight = DECODE(T, stored[t]);
      EACH(r, ROWS) sums[r] += weight * span[r * STEP + t];
    }
  }
  out += ((strip.image * f.out[0] + strip.y) * f.out[1] + strip.x) * depth + channel;
  UP_TO(r, 0, f.out[0] - strip.y, ROWS) STORE(T, out + r * f.out[1] * depth, sums[r]);
}

// The weights' gradient. A work-item sums one column of taps, for a vector of channels, over a
// slice of the strips. `partials` is [slices, taps, channels].
ENTRY channel_taps(DepthwiseFilter f, Strips strips, uint per_slice, IN(T, in), IN(T, grad),
                   OUT(MATH, partials)) {
  uint slice = get_global_id(0);
  int channel = peel(&slice, f.channels) * LANES, depth = f.channels.size * LANES;
  int column = peel(&slice, f.columns);
  uint first = slice * per_slice, end = min(first + per_slice, (uint)strips.count);
  if (first >= end) return;
  in += channel, grad += channel;
  vec sums[TAPS], span[SPAN], slopes[ROWS];
  EACH(t, TAPS) sums[t] = 0;
  for (uint index = first; index < end; ++index) {
    Strip strip = strip_of(strips, index);
    read_span(span, in, &f, strip, column);
    read_column(slopes, ROWS, grad, f.out, depth, strip.image, strip.y, 1, strip.x);
    EACH(r, ROWS)
      EACH(t, TAPS) sums[t] += slopes[r] * span[r * STEP + t];
  }
  partials += ((long)slice * TAPS * f.columns.size + column) * depth + channel;
  EACH(t, TAPS) STORE(MATH, partials + t * f.columns.size * depth, sums[t]);
}
