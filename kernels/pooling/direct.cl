// Pooling of contiguous [planes, height, width, depth] images. A vector's lanes lie along the depth
// if there is any, and else along the width. A work-item computes one vector (gpu) or a plane
// (cpu).
#include "common/extent.cl"
#include "common/math.cl"

typedef struct {
  long plane;
  int y, x, channel, count;
  ints xs;  // each lane's x; the lanes from `count` on repeat the last
} Spot;

INLINE Spot spot_of(const Pooling* p, uint item, int width) {
  Spot spot;
  int first = peel(&item, p->vectors) * LANES;
  spot.x = p->depth > 1 ? peel(&item, p->columns) : first;
  spot.y = peel(&item, p->rows);
  spot.plane = item;
  spot.channel = p->depth > 1 ? first : 0;
  spot.count = (p->depth > 1 ? p->depth : width) - first;
  spot.xs = spot.x + counting(0, p->depth > 1 ? 1 : spot.count);
  return spot;
}

INLINE long offset_of(const Pooling* p, const int* size, Spot spot, int y, int x) {
  return ((spot.plane * size[0] + y) * size[1] + x) * p->depth + spot.channel;
}

// Where the vectors of the work-item `id` start.
INLINE uint first_item(const Pooling* p, uint id) {
  return CPU_SCHEDULE ? id * p->vectors.size * p->columns.size * p->rows.size : id;
}

INLINE uint end_item(const Pooling* p) {
  return min(first_item(p, get_global_id(0) + 1), (uint)p->items);
}

// The pixels of one row at each lane's x, which must be within it.
INLINE vec read_row(const Pooling* p, global const BITS(T) * row, ints xs, int count) {
  return p->depth > 1 ? READ(T, row + xs.s0 * p->depth, 1, count) : GATHER(T, row, xs);
}

// When `whole` is cut into `parts` adaptive windows, where window i begins and ends.
INLINE int adaptive_begin(long i, int whole, int parts) { return wide_quotient(i * whole, parts); }
INLINE int adaptive_end(long i, int whole, int parts) {
  return wide_quotient((i + 1) * whole + parts - 1, parts);
}

// The windows, from and to in each dimension, that may hold a vector of the input's pixels.
INLINE void covering(const Pooling* p, Spot spot, int from[2], int to[2]) {
  int low[2], high[2];
  low[0] = high[0] = spot.y, low[1] = spot.x;
  high[1] = p->depth > 1 ? spot.x : spot.x + min(spot.count, LANES) - 1;
  UNROLL for (int d = 0; d < 2; ++d) {
    if (p->adaptive) {
      from[d] = adaptive_begin(low[d], p->out[d], p->in[d]);
      to[d] = adaptive_end(high[d], p->out[d], p->in[d]);
    } else {
      int beyond = low[d] + p->padding[d] - (p->window[d] - 1) * max(p->dilation[d], 1);
      from[d] = beyond > 0 ? (beyond + p->stride[d] - 1) / p->stride[d] : 0;
      to[d] = min((high[d] + p->padding[d]) / p->stride[d] + 1, p->out[d]);
    }
  }
}

// Under the cpu schedule: whether the lanes are every other pixel of two vectors in the tensor.
INLINE bool has_alternate(const Pooling* p, long first) {
  long size = (long)get_global_size(0) * p->in[0] * p->in[1];
  return p->depth == 1 && p->stride[1] == 2 && first >= 0 && first + 2 * LANES <= size;
}

// An index is a place within the plane. The first maximum wins, and the last NaN.
ENTRY max_pool(Pooling p, IN(T, in), OUT(T, out), OUT(i64, indices)) {
  for (uint item = first_item(&p, get_global_id(0)); item < end_item(&p); ++item) {
    Spot spot = spot_of(&p, item, p.out[1]);
    vec best = LOWEST;
    ints place = -1;
    for (int i = 0; i < p.window[0]; ++i) {
      int y = spot.y * p.stride[0] - p.padding[0] + i * p.dilation[0];
      if (y < 0 || y >= p.in[0]) continue;
      global const BITS(T)* row = in + offset_of(&p, p.in, spot, y, 0);
      for (int j = 0; j < p.window[1]; ++j) {
        ints xs = spot.xs * p.stride[1] - p.padding[1] + j * p.dilation[1];
        ints inside = xs >= 0 && xs < p.in[1];
        vec x = CPU_SCHEDULE && has_alternate(&p, row + xs.s0 - in)
                    ? (vec)(LOAD(T, row + xs.s0).even, LOAD(T, row + xs.s0 + LANES).even)
                    : read_row(&p, row, inside ? xs : 0, spot.count);
        ints better = inside && (WIDE(convert_int)(x > best || x != x) || place < 0);
        best = TO_MASK(better) ? x : best;
        place = better ? y * p.in[1] + xs : place;
      }
    }
    long at = offset_of(&p, p.out, spot, spot.y, spot.x);
    WRITE(T, out + at, 1, spot.count, best);
    write_indices(indices + at, 1, spot.count, WIDE(convert_long)(place));
  }
}

ENTRY max_pool_backward(Pooling p, OUT(T, dx), IN(T, dy), IN(i64, indices)) {
#if CPU_SCHEDULE
  // One work-item owns the plane, so it can add straight into it.
  long pixels = p.in[0] * p.in[1], size = pixels * p.depth, windows = p.out[0] * p.out[1];
  dx += get_global_id(0) * size;
  dy += get_global_id(0) * windows * p.depth;
  indices += get_global_id(0) * windows * p.depth;
  for (long i = 0; i < size; i += LANES) WRITE(T, dx + i, 1, size - i, (vec)0);
  for (long i = 0, channel = 0; i < windows * p.depth; ++i) {
    global BITS(T)* to = dx + indices[i] * p.depth + channel;
    if ((ulong)indices[i] < pixels) PUT(T, to, GET(T, to) + GET(T, dy + i));
    channel = channel + 1 < p.depth ? channel + 1 : 0;
  }
#else
  // Each pixel collects from the windows that chose it, so no atomics are needed.
  for (uint item = first_item(&p, get_global_id(0)); item < end_item(&p); ++item) {
    Spot spot = spot_of(&p, item, p.in[1]);
    int from[2], to[2];
    covering(&p, spot, from, to);
    vec sum = 0;
    int step = p.depth > 1;
    for (int y = from[0]; y < to[0]; ++y) {
      for (int x = from[1]; x < to[1]; ++x) {
        long at = offset_of(&p, p.out, spot, y, x);
        ints chosen = WIDE(convert_int)(read_indices(indices + at, step, spot.count));
        vec grad = READ(T, dy + at, step, spot.count);
        sum += TO_MASK(chosen == spot.y * p.in[1] + spot.xs) ? grad : (vec)0;
      }
    }
    WRITE(T, dx + offset_of(&p, p.in, spot, spot.y, spot.x), 1, spot.count, sum);
  }
#endif
}

// Windows along one dimension: their pixels within the image, and what each counts as.
typedef struct {
  ints begin, end, size;
} Span;

INLINE Span span_of(const Pooling* p, int d, ints window, bool count_padding) {
  Span span;
  if (p->adaptive) {
    longs wide = WIDE(convert_long)(window);
    span.begin = WIDE(convert_int)(wide * p->in[d] / p->out[d]);
    span.end = WIDE(convert_int)(((wide + 1) * p->in[d] + p->out[d] - 1) / p->out[d]);
  } else {
    span.begin = window * p->stride[d] - p->padding[d];
    span.end = min(span.begin + p->window[d], (ints)(p->in[d] + p->padding[d]));
  }
  ints padded = span.end - span.begin;
  span.begin = max(span.begin, (ints)0), span.end = min(span.end, (ints)p->in[d]);
  span.size = count_padding ? padded : span.end - span.begin;
  return span;
}

INLINE vec divisor_of(Span rows, Span columns, int given) {
  return given ? (vec)given : TO_VEC(rows.size * columns.size);
}

ENTRY average_pool(Pooling p, IN(T, from), OUT(T, to), int count_padding, int divisor) {
  int widest = p.adaptive ? (p.in[1] + p.out[1] - 1) / p.out[1] + 1 : p.window[1];
  for (uint item = first_item(&p, get_global_id(0)); item < end_item(&p); ++item) {
    Spot spot = spot_of(&p, item, p.out[1]);
    Span rows = span_of(&p, 0, spot.y, count_padding),
         columns = span_of(&p, 1, spot.xs, count_padding);
    vec sum = 0;
    for (int y = rows.begin.s0; y < rows.end.s0; ++y) {
      global const BITS(T)* row = from + offset_of(&p, p.in, spot, y, 0);
      for (int j = 0; j < widest; ++j) {
        ints inside = columns.begin + j < columns.end;
        sum += TO_MASK(inside) ? read_row(&p, row, inside ? columns.begin + j : 0, spot.count)
                               : (vec)0;
      }
    }
    WRITE(T, to + offset_of(&p, p.out, spot, spot.y, spot.x), 1, spot.count,
          divided(sum, divisor_of(rows, columns, divisor)));
  }
}

// Adaptive windows are costly to find, so a work-item that owns a plane visits each only once.
INLINE void spread_windows(const Pooling* p, global const BITS(T) * dy, global BITS(T) * dx) {
  long size = p->in[0] * p->in[1];
  dx += get_global_id(0) * size, dy += get_global_id(0) * p->out[0] * p->out[1];
  for (long i = 0; i < size; i += LANES) WRITE(T, dx + i, 1, size - i, (vec)0);
  for (int i = 0; i < p->out[0]; ++i) {
    int top = adaptive_begin(i, p->in[0], p->out[0]), bottom = adaptive_end(i, p->in[0], p->out[0]);
    for (int j = 0; j < p->out[1]; ++j) {
      int left = adaptive_begin(j, p->in[1], p->out[1]);
      int right = adaptive_end(j, p->in[1], p->out[1]);
      scalar share = GET(T, dy++) / ((bottom - top) * (right - left));
      for (int x = left; x < right; ++x) {
        for (int y = top; y < bottom; ++y)
          PUT(T, dx + y * p->in[1] + x, GET(T, dx + y * p->in[1] + x) + share);
      }
    }
  }
}

ENTRY average_pool_backward(Pooling p, IN(T, from), OUT(T, to), int count_padding, int divisor) {
  // Wide windows fill vectors, and a half type must be rounded only once.
  if (CPU_SCHEDULE && p.adaptive && p.depth == 1 && p.in[1] / LANES < p.out[1] &&
      sizeof *to == sizeof(scalar)) {
    spread_windows(&p, from, to);
    return;
  }
  for (uint item = first_item(&p, get_global_id(0)); item < end_item(&p); ++item) {
    Spot spot = spot_of(&p, item, p.in[1]);
    int first[2], last[2];
    covering(&p, spot, first, last);
    vec sum = 0;
    for (int y = first[0]; y < last[0]; ++y) {
      Span rows = span_of(&p, 0, y, count_padding);
      for (int x = first[1]; x < last[1]; ++x) {
        Span columns = span_of(&p, 1, x, count_padding);
        vec share = READ(T, from + offset_of(&p, p.out, spot, y, x), p.depth > 1, spot.count) /
                    divisor_of(rows, columns, divisor);
        sum += TO_MASK(spot.xs >= columns.begin && spot.xs < columns.end) ? share : (vec)0;
      }
    }
    WRITE(T, to + offset_of(&p, p.in, spot, spot.y, spot.x), 1, spot.count, sum);
  }
}
