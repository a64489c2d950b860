// Pooling of contiguous [planes, depth, height, width] volumes. A work-item computes one element of
// the output, or of the input's gradient.
#include "common/math.cl"
#include "common/volume.cl"

// A window's elements within the input, and how many it has with the padding.
typedef struct {
  int begin, end, padded;
} Span;

INLINE Span span_of(WindowAxis a, long window) {
  long begin =
      a.size ? window * a.stride - a.padding : wide_quotient(window * a.in.size, a.out.size);
  long end = a.size ? begin + (a.size - 1L) * a.dilation + 1
                    : wide_quotient((window + 1) * a.in.size + a.out.size - 1, a.out.size);
  Span span = {begin, min(end, (long)a.in.size), min(end, (long)a.in.size + a.padding) - begin};
  if (begin < 0) span.begin += wide_quotient(a.dilation - 1 - begin, a.dilation) * a.dilation;
  return span;
}

INLINE long divisor_of(Span z, Span y, Span x, int count_padding, long divisor) {
  if (divisor) return divisor;
  if (count_padding) return (long)z.padded * y.padded * x.padded;
  return max((long)(z.end - z.begin) * (y.end - y.begin) * (x.end - x.begin), 1L);
}

// Graham's pseudo-random windows, with PyTorch's roundings.
INLINE Span fractional_span(WindowAxis a, int window, scalar sample) {
  int last = a.in.size - a.size, begin = last;
#if FLOATING && LANES == 1
  if (window + 1 < a.out.size) {
    scalar pace = ROUND(T, divided(ROUND(T, last), ROUND(T, a.out.size - 1)));
    begin =
        (int)ROUND(T, ROUND(T, ROUND(T, window) + sample) * pace) - (int)ROUND(T, sample * pace);
  }
#endif
  begin = clamp(begin, 0, last);
  Span span = {begin, begin + a.size, 0};
  return span;
}

// The first maximum wins, and the last NaN.
ENTRY window_max(WindowAxes a, uint items, OUT(T, in), OUT(T, out), OUT(i64, indices),
                 IN(T, samples), int dims, int count_padding, long divisor) {
  uint item = get_global_id(0);
  if (item >= items) return;
  Extents input = {a.z.in, a.y.in, a.x.in}, output = {a.z.out, a.y.out, a.x.out};
  Voxel own = voxel_of(output, item);
  Span zs = span_of(a.z, own.z), ys = span_of(a.y, own.y), xs = span_of(a.x, own.x);
  if (samples) {  // width and height, or depth, height and width
    samples += (long)own.plane * dims;
    if (dims == 3) zs = fractional_span(a.z, own.z, GET(T, samples));
    ys = fractional_span(a.y, own.y, GET(T, samples + 1));
    xs = fractional_span(a.x, own.x, GET(T, samples + (dims == 3 ? 2 : 0)));
  }
  in += offset_in(input, own.plane, 0, 0, 0);
  scalar best = LOWEST;
  long chosen = offset_in(input, 0, zs.begin, ys.begin, xs.begin);
  for (int i = zs.begin; i < zs.end; i += a.z.dilation)
    for (int j = ys.begin; j < ys.end; j += a.y.dilation)
      for (int k = xs.begin; k < xs.end; k += a.x.dilation) {
        scalar value = GET(T, in + offset_in(input, 0, i, j, k));
        bool better = (value > best) | (value != value);
        best = better ? value : best, chosen = better ? offset_in(input, 0, i, j, k) : chosen;
      }
  PUT(T, out + item, best);
  indices[item] = chosen;
}

ENTRY window_average(WindowAxes a, uint items, OUT(T, in), OUT(T, out), OUT(i64, indices),
                     IN(T, samples), int dims, int count_padding, long divisor) {
  uint item = get_global_id(0);
  if (item >= items) return;
  Extents input = {a.z.in, a.y.in, a.x.in}, output = {a.z.out, a.y.out, a.x.out};
  Voxel own = voxel_of(output, item);
  Span zs = span_of(a.z, own.z), ys = span_of(a.y, own.y), xs = span_of(a.x, own.x);
  in += offset_in(input, own.plane, 0, 0, 0);
  scalar sum = 0;
  for (int i = zs.begin; i < zs.end; ++i)
    for (int j = ys.begin; j < ys.end; ++j) {
      scalar row = 0;
      for (int k = xs.begin; k < xs.end; ++k) row += GET(T, in + offset_in(input, 0, i, j, k));
      sum += row;
    }
  PUT(T, out + item, divided(sum, divisor_of(zs, ys, xs, count_padding, divisor)));
}

// The windows that reach over an element.
INLINE Span covering(WindowAxis a, long i) {
  long beyond = i + a.padding - (a.size - 1L) * a.dilation;
  Span span = {0, 0, 0};
  if (a.size) {
    span.begin = beyond > 0 ? wide_quotient(beyond + a.stride - 1, a.stride) : 0;
    span.end = min(wide_quotient(i + a.padding, a.stride) + 1, (long)a.out.size);
  } else {
    span.begin = wide_quotient(i * a.out.size, a.in.size);
    span.end = wide_quotient((i + 1) * a.out.size + a.in.size - 1, a.in.size);
  }
  return span;
}

// Of the maximum if there are indices, and else of the average.
ENTRY window_backward(WindowAxes a, uint items, OUT(T, in), OUT(T, out), OUT(i64, indices),
                      IN(T, samples), int dims, int count_padding, long divisor) {
  uint item = get_global_id(0);
  if (item >= items) return;
  Extents input = {a.z.in, a.y.in, a.x.in}, output = {a.z.out, a.y.out, a.x.out};
  Voxel own = voxel_of(input, item);
  Span zs = covering(a.z, own.z), ys = covering(a.y, own.y), xs = covering(a.x, own.x);
  scalar sum = 0;
  for (int i = zs.begin; i < zs.end; ++i)
    for (int j = ys.begin; j < ys.end; ++j)
      for (int k = xs.begin; k < xs.end; ++k) {
        long at = offset_in(output, own.plane, i, j, k);
        if (!indices) {
          sum += GET(T, out + at) / (scalar)divisor_of(span_of(a.z, i), span_of(a.y, j),
                                                       span_of(a.x, k), count_padding, divisor);
        } else if (indices[at] == offset_in(input, 0, own.z, own.y, own.x)) {
          sum += GET(T, out + at);
        }
      }
  PUT(T, in + item, sum);
}
