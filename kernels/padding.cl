// Padding by reflection or replication of contiguous [planes, depth, height, width] volumes. A
// work-item computes one element of the output, or of the input's gradient.
#include "common/extent.cl"

#define PARAMETERS WindowAxes a, uint items, OUT(T, in), OUT(T, out), int reflect
#define START_AT(side)                        \
  uint item = get_global_id(0), plane = item; \
  int x = peel(&plane, a.x.side), y = peel(&plane, a.y.side), z = peel(&plane, a.z.side)
#define AT(side, i, j, k) \
  (side + side##_offset + \
   (((long)plane * a.z.side.size + (i)) * a.y.side.size + (j)) * a.x.side.size + (k))

#ifdef KERNEL_pad
INLINE int source(WindowAxis a, int out, bool reflect) {
  int i = out - a.padding, last = a.in.size - 1;
  return clamp(!reflect ? i : i < 0 ? -i : i > last ? 2 * last - i : i, 0, last);
}

ENTRY pad(PARAMETERS) {
  if (get_global_id(0) >= items) return;
  START_AT(out);
  out[out_offset + item] =
      *AT(in, source(a.z, z, reflect), source(a.y, y, reflect), source(a.x, x, reflect));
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

ENTRY pad_backward(PARAMETERS) {
  if (get_global_id(0) >= items) return;
  START_AT(in);
  scalar sum = 0;
  for (int i = -1; (i = next_copy(a.z, z, i + 1, reflect)) < a.z.out.size;)
    for (int j = -1; (j = next_copy(a.y, y, j + 1, reflect)) < a.y.out.size;)
      for (int k = -1; (k = next_copy(a.x, x, k + 1, reflect)) < a.x.out.size;)
        sum += GET(T, AT(out, i, j, k));
  PUT(T, in + in_offset + item, sum);
}
#endif
