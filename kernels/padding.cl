// Padding by reflection or replication of contiguous [planes, depth, height, width] volumes. A
// work-item computes one element of the output, or of the input's gradient.
#include "common/extent.cl"

typedef struct {
  Extent in, out;
  int before;  // may be negative
} Axis;

typedef struct {
  Axis z, y, x;
} Axes;

#define PARAMETERS Axes a, uint items, OUT(T, in), OUT(T, out), int reflect
#define START_AT(side)                        \
  uint item = get_global_id(0), plane = item; \
  if (item >= items) return;                  \
  int x = peel(&plane, a.x.side), y = peel(&plane, a.y.side), z = peel(&plane, a.z.side)
#define AT(side, i, j, k) \
  (side + side##_offset + \
   (((long)plane * a.z.side.size + (i)) * a.y.side.size + (j)) * a.x.side.size + (k))

#ifdef KERNEL_pad
INLINE int source(Axis a, int out, bool reflect) {
  int i = out - a.before, last = a.in.size - 1;
  return clamp(!reflect ? i : i < 0 ? -i : i > last ? 2 * last - i : i, 0, last);
}

ENTRY pad(PARAMETERS) {
  START_AT(out);
  out[out_offset + item] =
      *AT(in, source(a.z, z, reflect), source(a.y, y, reflect), source(a.x, x, reflect));
}
#endif

#ifdef KERNEL_pad_backward
// The first output from `out` on that is a copy of the input i, or else the output's size.
INLINE int next_copy(Axis a, int i, int out, bool reflect) {
  int from = out - a.before, last = a.in.size - 1, none = a.out.size - a.before;
  int found;
  if (!reflect) {
    found = (i == 0 && from < 0) || (i == last && from > last) ? from : from <= i ? i : none;
  } else {
    found = from <= -i ? -i : from <= i ? i : from <= 2 * last - i ? 2 * last - i : none;
  }
  return min((long)found + a.before, (long)a.out.size);
}

#define EACH_COPY(o, axis)                                               \
  for (int o = next_copy(a.axis, axis, 0, reflect); o < a.axis.out.size; \
       o = next_copy(a.axis, axis, o + 1, reflect))

ENTRY pad_backward(PARAMETERS) {
  START_AT(in);
  scalar sum = 0;
  EACH_COPY(i, z) EACH_COPY(j, y) EACH_COPY(k, x) sum += GET(T, AT(out, i, j, k));
  PUT(T, in + in_offset + item, sum);
}
#endif
