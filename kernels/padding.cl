// Padding by reflection or replication of contiguous [planes, depth, height, width] volumes. A
// work-item computes RUN elements of the output, or of the input's gradient, a row at a time.
#include "common/extent.cl"

#define PARAMETERS WindowAxes a, uint count, OUT(T, in), OUT(T, out), int reflect
// The element `item` is at (z, y, x), and this work-item's share of that row ends before `stop`.
#define START_AT(side)                                                                    \
  uint plane = item;                                                                      \
  int x = peel(&plane, a.x.side), y = peel(&plane, a.y.side), z = peel(&plane, a.z.side); \
  int stop = RUN == 1 ? x + 1 : min(a.x.side.size, x + end - item)
#define AT(side, i, j, k) \
  (side + side##_offset + \
   (((long)plane * a.z.side.size + (i)) * a.y.side.size + (j)) * a.x.side.size + (k))

#ifdef KERNEL_pad
INLINE int source(WindowAxis a, int out, bool reflect) {
  int i = out - a.padding, last = a.in.size - 1;
  return clamp(!reflect ? i : i < 0 ? -i : i > last ? 2 * last - i : i, 0, last);
}

ENTRY pad(PARAMETERS) {
  for (uint item = get_global_id(0) * RUN, end = min(item + RUN, count); item < end;) {
    START_AT(out);
    global const BITS(T)* row = AT(in, source(a.z, z, reflect), source(a.y, y, reflect), 0);
    for (int step; x < stop; x += step, item += step) {
      int i = x - a.x.padding;
      step = LANES > 1 && i >= 0 && min((int)a.x.in.size - i, stop - x) >= LANES ? LANES : 1;
      if (step > 1) {
        STORE_LANES(LOAD_LANES(row + i), out + out_offset + item);
      } else {
        out[out_offset + item] = row[source(a.x, x, reflect)];
      }
    }
  }
}
#endif

#ifdef KERNEL_pad_backward
// The first output from `out` on that is a copy of the input i, or else the output's size.
INLINE int next_copy(WindowAxis a, int i, int out, bool reflect) {
  int from = out - a.padding, last = a.in.size - 1, none = a.out.size - a.padding;
  int found;
  if (!reflect) {
    found = (i == 0 && from < 0) || (i == last && from > last) ? from : from <= i ? i : none;
  } else {
    found = from <= -i ? -i : from <= i ? i : from <= 2 * last - i ? 2 * last - i : none;
  }
  return min((long)found + a.padding, (long)a.out.size);
}

// How many inputs in a row, from i on, have just one copy each.
INLINE int count_plain(WindowAxis a, int i, bool reflect) {
  int left = a.padding, right = a.out.size - a.in.size - left;
  int first = left <= 0 ? -left : reflect ? left + 1 : 1;
  return i < first ? 0 : (int)a.in.size - (right <= 0 ? -right : reflect ? right + 1 : 1) - i;
}

ENTRY pad_backward(PARAMETERS) {
  for (uint item = get_global_id(0) * RUN, end = min(item + RUN, count); item < end;) {
    START_AT(in);
    bool one_row = count_plain(a.z, z, reflect) > 0 && count_plain(a.y, y, reflect) > 0;
    for (int step; x < stop; x += step, item += step) {
      int plain = min(count_plain(a.x, x, reflect), stop - x);
      step = clamp(plain, 1, LANES);
      vec sum = 0;
      if (one_row && plain > 0) {
        sum = READ(T, AT(out, z + a.z.padding, y + a.y.padding, x + a.x.padding), 1, step);
      } else {
        for (int i = -1; (i = next_copy(a.z, z, i + 1, reflect)) < a.z.out.size;)
          for (int j = -1; (j = next_copy(a.y, y, j + 1, reflect)) < a.y.out.size;)
            for (int k = -1; (k = next_copy(a.x, x, k + 1, reflect)) < a.x.out.size;)
              sum += READ(T, AT(out, i, j, k), step > 1, step);
      }
      WRITE(T, in + in_offset + item, 1, step, sum);
    }
  }
}
#endif
