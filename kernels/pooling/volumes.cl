// Pooling of contiguous [planes, depth, height, width] volumes. A work-item computes one element of
// the output, or of the input's gradient.
#include "common/extent.cl"
#include "common/math.cl"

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

#define PARAMETERS                                                                                \
  WindowAxes a, uint items, OUT(T, in), OUT(T, out), OUT(i64, indices), IN(T, samples), int dims, \
      int count_padding, long divisor
#define START_AT(side)                                                                    \
  uint item = get_global_id(0), plane = item;                                             \
  int x = peel(&plane, a.x.side), y = peel(&plane, a.y.side), z = peel(&plane, a.z.side); \
  OPEN(in), OPEN(out)
#define PLANE_SIZE(side) ((long)a.z.side.size * a.y.side.size * a.x.side.size)
#define PLACE(side, i, j, k) (((long)(i) * a.y.side.size + (j)) * a.x.side.size + (k))

INLINE long divisor_of(Span z, Span y, Span x, int count_padding, long divisor) {
  if (divisor) return divisor;
  if (count_padding) return (long)z.padded * y.padded * x.padded;
  return max((long)(z.end - z.begin) * (y.end - y.begin) * (x.end - x.begin), 1L);
}

#ifdef KERNEL_window_max
// Graham's pseudo-random windows, with PyTorch's roundings.
INLINE Span fractional_span(WindowAxis a, int window, scalar sample) {
  int last = a.in.size - a.size, begin = last;
#if FLOATING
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
ENTRY window_max(PARAMETERS) {
  if (get_global_id(0) >= items) return;
  START_AT(out);
  Span zs = span_of(a.z, z), ys = span_of(a.y, y), xs = span_of(a.x, x);
  if (samples) {  // width and height, or depth, height and width
    samples += samples_offset + (long)plane * dims;
    if (dims == 3) zs = fractional_span(a.z, z, GET(T, samples));
    ys = fractional_span(a.y, y, GET(T, samples + 1));
    xs = fractional_span(a.x, x, GET(T, samples + (dims == 3 ? 2 : 0)));
  }
  in += plane * PLANE_SIZE(in);
  scalar best = LOWEST;
  long chosen = PLACE(in, zs.begin, ys.begin, xs.begin);
  for (int i = zs.begin; i < zs.end; i += a.z.dilation)
    for (int j = ys.begin; j < ys.end; j += a.y.dilation)
      for (int k = xs.begin; k < xs.end; k += a.x.dilation) {
        scalar value = GET(T, in + PLACE(in, i, j, k));
        bool better = (value > best) | (value != value);
        best = better ? value : best, chosen = better ? PLACE(in, i, j, k) : chosen;
      }
  PUT(T, out + item, best);
  indices[indices_offset + item] = chosen;
}
#endif

#ifdef KERNEL_window_average
ENTRY window_average(PARAMETERS) {
  if (get_global_id(0) >= items) return;
  START_AT(out);
  Span zs = span_of(a.z, z), ys = span_of(a.y, y), xs = span_of(a.x, x);
  in += plane * PLANE_SIZE(in);
  scalar sum = 0;
  for (int i = zs.begin; i < zs.end; ++i)
    for (int j = ys.begin; j < ys.end; ++j) {
      scalar row = 0;
      for (int k = xs.begin; k < xs.end; ++k) row += GET(T, in + PLACE(in, i, j, k));
      sum += row;
    }
  PUT(T, out + item, divided(sum, divisor_of(zs, ys, xs, count_padding, divisor)));
}
#endif

#ifdef KERNEL_window_backward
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
ENTRY window_backward(PARAMETERS) {
  if (get_global_id(0) >= items) return;
  START_AT(in);
  Span zs = covering(a.z, z), ys = covering(a.y, y), xs = covering(a.x, x);
  scalar sum = 0;
  for (int i = zs.begin; i < zs.end; ++i)
    for (int j = ys.begin; j < ys.end; ++j)
      for (int k = xs.begin; k < xs.end; ++k) {
        long at = plane * PLANE_SIZE(out) + PLACE(out, i, j, k);
        if (!indices) {
          sum += GET(T, out + at) / (scalar)divisor_of(span_of(a.z, i), span_of(a.y, j),
                                                       span_of(a.x, k), count_padding, divisor);
        } else if (indices[indices_offset + at] == PLACE(in, z, y, x)) {
          sum += GET(T, out + at);
        }
      }
  PUT(T, in + item, sum);
}
#endif
