// Pooling of volumes under the cpu schedule, and the average's gradient. A work-item computes one
// slice of the result, a row at a time. It merges the source's rows that reach that row, in
// vectors, and then pools or spreads along the merged row.
//
// The host defines:
//   BACKWARD   whether the source is the output's gradient
//   WIDEST     a bound on the width of both volumes
#include "pooling/volumes.cl"

// The share of the divisor that one dimension has.
INLINE scalar share_of(Span span, int count_padding, long divisor) {
  return divisor ? 1 : count_padding ? span.padded : max(span.end - span.begin, 1);
}

ENTRY average_rows(WindowAxes a, IN(T, source), OUT(T, result), int count_padding, long divisor) {
  const Extents input = {a.z.in, a.y.in, a.x.in}, output = {a.z.out, a.y.out, a.x.out};
  const Extents from = BACKWARD ? output : input, to = BACKWARD ? input : output;
  uint plane = get_global_id(0);
  const int z = peel(&plane, to.z), width = from.x.size;
  int2 windows[WIDEST];
  scalar shares[WIDEST], sums[WIDEST], row[WIDEST];
  for (int k = 0; k < output.x.size; ++k) {
    Span span = span_of(a.x, k);
    windows[k] = (int2)(span.begin, span.end);
    shares[k] = divisor ? divisor : share_of(span, count_padding, divisor);
  }
  const Span zs = BACKWARD ? covering(a.z, z) : span_of(a.z, z);
  Span before = {-1, -1, 0};
  for (int y = 0; y < to.y.size; ++y) {
    const Span ys = BACKWARD ? covering(a.y, y) : span_of(a.y, y);
    if (BACKWARD && ys.begin == before.begin && ys.end == before.end) {  // the same row again
      for (int x = 0; x < to.x.size; x += LANES)
        WRITE(T, result + offset_in(to, plane, z, y, x), 1, to.x.size - x, LOAD_LANES(row + x));
      continue;
    }
    before = ys;
    for (int x = 0; x < width; x += LANES) STORE_LANES((vec)0, sums + x);
    for (int i = zs.begin; i < zs.end; ++i) {
      for (int j = ys.begin; j < ys.end; ++j) {
        global const BITS(T)* line = source + offset_in(from, plane, i, j, 0);
        scalar share = !BACKWARD ? 1
                                 : share_of(span_of(a.z, i), count_padding, divisor) *
                                       share_of(span_of(a.y, j), count_padding, divisor);
        for (int x = 0; x < width; x += LANES) {
          vec terms = READ(T, line + x, 1, width - x);
          if (BACKWARD) terms /= share * LOAD_LANES(shares + x);
          STORE_LANES(LOAD_LANES(sums + x) + terms, sums + x);
        }
      }
    }
    for (int x = 0; x < to.x.size; x += LANES) STORE_LANES((vec)0, row + x);
    for (int k = 0; k < output.x.size; ++k) {
      COLD_LOOP for (int x = windows[k].x; x < windows[k].y; ++x) {
        row[BACKWARD ? x : k] += sums[BACKWARD ? k : x];
      }
    }
    scalar share = share_of(zs, count_padding, divisor) * share_of(ys, count_padding, divisor);
    for (int x = 0; x < to.x.size; x += LANES) {
      vec values = LOAD_LANES(row + x);
      if (!BACKWARD) values /= share * LOAD_LANES(shares + x);
      WRITE(T, result + offset_in(to, plane, z, y, x), 1, to.x.size - x, values);
    }
  }
}

// The first maximum wins, and the last NaN.
ENTRY max_rows(WindowAxes a, IN(T, source), OUT(T, result), OUT(i64, indices)) {
  const Extents from = {a.z.in, a.y.in, a.x.in}, to = {a.z.out, a.y.out, a.x.out};
  uint plane = get_global_id(0);
  const int z = peel(&plane, to.z), width = from.x.size;
  int2 windows[WIDEST];
  scalar maxima[WIDEST];
  int places[WIDEST];
  for (int k = 0; k < to.x.size; ++k) {
    Span span = span_of(a.x, k);
    windows[k] = (int2)(span.begin, span.end);
  }
  source += offset_in(from, plane, 0, 0, 0);
  const Span zs = span_of(a.z, z);
  for (int y = 0; y < to.y.size; ++y) {
    const Span ys = span_of(a.y, y);
    const int first = offset_in(from, 0, zs.begin, ys.begin, 0);
    for (int x = 0; x < width; x += LANES) {
      vec best = LOWEST;
      ints line = first;
      for (int i = zs.begin; i < zs.end; i += a.z.dilation) {
        for (int j = ys.begin; j < ys.end; j += a.y.dilation) {
          int at = offset_in(from, 0, i, j, 0);
          vec value = READ(T, source + at + x, 1, width - x);
          line = WIDE(convert_int)((value > best) | (value != value)) ? (ints)at : line;
          best = (value > best) | (value != value) ? value : best;
        }
      }
      STORE_LANES(best, maxima + x), STORE_LANES(line + x + IOTA, places + x);
    }
    for (int k = 0; k < to.x.size; ++k) {
      scalar best = LOWEST;
      int chosen = first + windows[k].x;
      COLD_LOOP for (int x = windows[k].x; x < windows[k].y; x += a.x.dilation) {
        scalar value = maxima[x];
        bool is_earlier = places[x] < chosen;
        bool better = (value > best) | ((value == best) & is_earlier) |
                      ((value != value) & ((best == best) | !is_earlier));
        best = better ? value : best, chosen = better ? places[x] : chosen;
      }
      PUT(T, result + offset_in(to, plane, z, y, k), best);
      indices[offset_in(to, plane, z, y, k)] = chosen;
    }
  }
}
