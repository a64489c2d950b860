// Padding by reflection or replication of contiguous [planes, depth, height, width] volumes. A
// work-item computes RUN elements of the output, or of the input's gradient, a row at a time.
//
// The host defines:
//   RUN   the elements for one work-item
#include "common/volume.cl"

// Where a work-item's share of a row ends, if it has `left` elements to go from x on.
INLINE int row_end(Extents v, int x, uint left) {
  return RUN == 1 ? x + 1 : min(v.x.size, x + left);
}

INLINE int source(WindowAxis a, int out, bool reflect) {
  int i = out - a.padding, last = a.in.size - 1;
  return clamp(!reflect ? i : i < 0 ? -i : i > last ? 2 * last - i : i, 0, last);
}

ENTRY pad(WindowAxes a, uint count, OUT(T, in), OUT(T, out), int reflect) {
  Extents input = {a.z.in, a.y.in, a.x.in}, output = {a.z.out, a.y.out, a.x.out};
  for (uint item = get_global_id(0) * RUN, end = min(item + RUN, count); item < end;) {
    Voxel own = voxel_of(output, item);
    int z = own.z, y = own.y, x = own.x, stop = row_end(output, x, end - item);
    global const BITS(T)* row =
        in + offset_in(input, own.plane, source(a.z, z, reflect), source(a.y, y, reflect), 0);
    for (int step; x < stop; x += step, item += step) {
      int i = x - a.x.padding;
      step = LANES > 1 && i >= 0 && min((int)a.x.in.size - i, stop - x) >= LANES ? LANES : 1;
      if (step > 1) {
        STORE_LANES(LOAD_LANES(row + i), out + item);
      } else {
        out[item] = row[source(a.x, x, reflect)];
      }
    }
  }
}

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

ENTRY pad_backward(WindowAxes a, uint count, OUT(T, in), OUT(T, out), int reflect) {
  Extents input = {a.z.in, a.y.in, a.x.in}, output = {a.z.out, a.y.out, a.x.out};
  for (uint item = get_global_id(0) * RUN, end = min(item + RUN, count); item < end;) {
    Voxel own = voxel_of(input, item);
    int z = own.z, y = own.y, x = own.x, stop = row_end(input, x, end - item);
    bool one_row = count_plain(a.z, z, reflect) > 0 && count_plain(a.y, y, reflect) > 0;
    for (int step; x < stop; x += step, item += step) {
      int plain = min(count_plain(a.x, x, reflect), stop - x);
      step = clamp(plain, 1, LANES);
      vec sum = 0;
      if (one_row && plain > 0) {
        sum = READ(
            T,
            out + offset_in(output, own.plane, z + a.z.padding, y + a.y.padding, x + a.x.padding),
            1, step);
      } else {
        for (int i = -1; (i = next_copy(a.z, z, i + 1, reflect)) < a.z.out.size;)
          for (int j = -1; (j = next_copy(a.y, y, j + 1, reflect)) < a.y.out.size;)
            for (int k = -1; (k = next_copy(a.x, x, k + 1, reflect)) < a.x.out.size;)
              sum += READ(T, out + offset_in(output, own.plane, i, j, k), step > 1, step);
      }
      WRITE(T, in + item, 1, step, sum);
    }
  }
}
