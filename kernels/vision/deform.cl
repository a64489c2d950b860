// Deformable convolution's sampling, and its gradients. A sample is one tap of the filter at one
// place of the result, for one group of offsets. Images have their channels last, and `columns` is
// [places, groups of weights, taps, channels of a group]. A sample or a pixel has `lanes`
// neighbouring work-items, which take its channels in turn, so that they read and write together.
#include "common/extent.cl"
#include "common/number.cl"
#include "common/team.cl"

// `offsets` and `masks` are [images, groups, taps, (y and x), rows, columns]. `shared` channels
// have the same offsets, and `grouped` channels the same weights.
#define GEOMETRY                                                                            \
  IN(T, offsets), IN(T, masks), long samples, long height, long width, long top, long left, \
      long y_stride, long x_stride, long y_dilation, long x_dilation, Extent out_rows,      \
      Extent out_columns, Extent tap_rows, Extent tap_columns, Extent groups, long shared,  \
      Extent grouped
#define CHANNELS_IN_ALL ((int)groups.size * (int)shared)

typedef struct {
  int image, group, tap, place;  // `place` counts through all the images
  int y, x;                      // the pixel above and to the left, or -2 if none is in reach
  real v, u, mask;               // how far down and right of that pixel
  long mask_at, offset_at;
} Sample;

// Samples are numbered by image, row, column, tap and group, so neighbours read nearby pixels.
#define LOCATE(number)                                                                    \
  Sample s;                                                                               \
  {                                                                                       \
    uint rest = number;                                                                   \
    s.group = peel(&rest, groups);                                                        \
    int j = peel(&rest, tap_columns), i = peel(&rest, tap_rows);                          \
    s.tap = i * tap_columns.size + j, s.place = rest;                                     \
    int column = peel(&rest, out_columns), row = peel(&rest, out_rows);                   \
    int plane = out_rows.size * out_columns.size, spot = row * out_columns.size + column; \
    s.image = rest;                                                                       \
    long planes = (long)((s.image * groups.size + s.group) * TAPS + s.tap) * plane;       \
    s.mask_at = planes + spot, s.offset_at = 2 * planes + spot;                           \
    real y = (int)top + row * (int)y_stride + i * (int)y_dilation +                       \
             GET(T, offsets + offsets_offset + s.offset_at);                              \
    real x = (int)left + column * (int)x_stride + j * (int)x_dilation +                   \
             GET(T, offsets + offsets_offset + s.offset_at + plane);                      \
    s.mask = masks ? GET(T, masks + masks_offset + s.mask_at) : 1;                        \
    bool is_near = y >= -1 && y < height && x >= -1 && x < width;                         \
    s.y = is_near ? floor(y) : -2, s.x = is_near ? floor(x) : -2;                         \
    s.v = is_near ? y - s.y : y != y ? y : 0, s.u = is_near ? x - s.x : x != x ? x : 0;   \
  }
#define TAPS ((int)(tap_rows.size * tap_columns.size))

// A channel's place in a row of `columns`, for tap 0.
INLINE int column_of(uint channel, Extent grouped, int taps) {
  uint within = peel(&channel, grouped);
  return channel * taps * grouped.size + within;
}

// A pixel outside is zero. It is read at the nearest edge, so that no load waits on a branch.
INLINE real pixel_at(global const BITS(T) * channel, int y, int x, int height, int width,
                     int step) {
  real value = GET(T, channel + (clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)) * step);
  return (uint)y < height && (uint)x < width ? value : 0;
}

#define FOUR_PIXELS(channel)                                                         \
  global const BITS(T)* from =                                                       \
      image + image_offset + s.image * height * width * CHANNELS_IN_ALL + (channel); \
  real a = pixel_at(from, s.y, s.x, height, width, CHANNELS_IN_ALL),                 \
       b = pixel_at(from, s.y, s.x + 1, height, width, CHANNELS_IN_ALL),             \
       c = pixel_at(from, s.y + 1, s.x, height, width, CHANNELS_IN_ALL),             \
       d = pixel_at(from, s.y + 1, s.x + 1, height, width, CHANNELS_IN_ALL);         \
  real value = (1 - s.v) * ((1 - s.u) * a + s.u * b) + s.v * ((1 - s.u) * c + s.u * d)
#define ROW_OF(s) ((long)s.place * CHANNELS_IN_ALL * TAPS + s.tap * (int)grouped.size)

#ifdef KERNEL_sample_columns
// A work-item interpolates CHANNELS channels of one sample.
ENTRY sample_columns(GEOMETRY, Extent lanes, IN(T, image), OUT(T, columns)) {
  uint number = get_global_id(0), lane = peel(&number, lanes);
  if (number >= samples) return;
  LOCATE(number);
  real values[CHANNELS];
  EACH(k, CHANNELS) {
    FOUR_PIXELS(s.group * (int)shared + min((int)(lane + k * lanes.size), (int)shared - 1));
    values[k] = s.mask * value;
  }
  columns += columns_offset + ROW_OF(s);
  EACH(k, CHANNELS) {
    int own = lane + k * lanes.size;
    if (own < shared)
      PUT(T, columns + column_of(s.group * (int)shared + own, grouped, TAPS), values[k]);
  }
}
#endif

#ifdef KERNEL_sample_gradients
// A team sums the gradients of one sample's offsets and mask. It also lists what the image's
// gradient needs: the sample's cell, which is the square between its four pixels, where its
// gradients lie in `columns`, and its `shares` of those pixels.
ENTRY sample_gradients(GEOMETRY, long lanes, IN(T, image), IN(T, columns), OUT(T, grad_offsets),
                       OUT(T, grad_masks), OUT(i32, cells), OUT(i32, rows), OUT(MATH, shares)) {
  JOIN_TEAM((int)lanes);
  LOCATE(min(team.row, samples - 1));
  columns += columns_offset + ROW_OF(s);
  real dy = 0, dx = 0, dm = 0;
  for (int own = team.member; own < shared; own += team.size) {
    int channel = s.group * (int)shared + own;
    real grad = GET(T, columns + column_of(channel, grouped, TAPS));
    FOUR_PIXELS(channel);
    dy += grad * ((1 - s.u) * (c - a) + s.u * (d - b));
    dx += grad * ((1 - s.v) * (b - a) + s.v * (d - c));
    dm += grad * value;
  }
  dy = team_sum(team, dy), dx = team_sum(team, dx), dm = team_sum(team, dm);
  if (team.member || team.row >= samples) return;
  grad_offsets += grad_offsets_offset + s.offset_at;
  PUT(T, grad_offsets, s.mask * dy);
  PUT(T, grad_offsets + out_rows.size * out_columns.size, s.mask * dx);
  if (masks) PUT(T, grad_masks + grad_masks_offset + s.mask_at, dm);
  int cell = ((s.image * groups.size + s.group) * (height + 1) + s.y + 1) * (width + 1) + s.x + 1;
  cells[cells_offset + team.row] = s.y < -1 ? INT_MAX : cell;
  rows[rows_offset + team.row] = ROW_OF(s);
  real above = s.mask * (1 - s.v), below = s.mask * s.v;
  vstore4((JOIN(SCALAR, 4))(above * (1 - s.u), above * s.u, below * (1 - s.u), below * s.u),
          team.row, shares + shares_offset);
}
#endif

#ifdef KERNEL_gather_samples
// A work-item adds to CHANNELS channels of one pixel's gradient. `order` lists the samples by cell,
// and `starts` is where each cell's begin. Two cells side by side are one run of the list.
ENTRY gather_samples(IN(T, columns), IN(i64, order), IN(i32, starts), IN(i32, rows),
                     IN(MATH, shares), OUT(MATH, out), long images, Extent height, Extent width,
                     Extent groups, long shared, Extent grouped, long taps, Extent lanes) {
  uint image = get_global_id(0), lane = peel(&image, lanes), group = peel(&image, groups);
  long pixel = image;
  int x = peel(&image, width), y = peel(&image, height), column[CHANNELS];
  if (image >= images) return;
  OPEN(columns), OPEN(order), OPEN(rows), OPEN(shares);
  starts += starts_offset +
            ((image * groups.size + group) * (height.size + 1) + y) * (width.size + 1) + x;
  real total[CHANNELS];
  EACH(k, CHANNELS) {
    int own = min((int)(lane + k * lanes.size), (int)shared - 1);
    total[k] = 0, column[k] = column_of(group * (int)shared + own, grouped, taps);
  }
  for (int is_below = 1; is_below >= 0; --is_below, starts += width.size + 1) {
    for (int i = starts[0], middle = starts[1], end = starts[2]; i < end; ++i) {
      long sample = order[i];
      real share = shares[4 * sample + 2 * is_below + (i < middle)];
      int row = rows[sample];
      EACH(k, CHANNELS) {
        real term = share * GET(T, columns + (row + column[k]));
        total[k] += share != 0 ? term : 0;
      }
    }
  }
  out += out_offset + (pixel * groups.size + group) * shared + lane;
  EACH(k, CHANNELS) {
    if (lane + k * lanes.size < shared) out[k * lanes.size] += total[k];
  }
}
#endif
