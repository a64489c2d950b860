// Deformable convolution's sampling, and its gradients. A sample is one tap of the filter at one
// place of the result, for one group of offsets. Images have their channels last, and `columns` is
// [places, groups of weights, taps, channels of a group]. A sample or a pixel has `lanes`
// neighbouring work-items, which take its channels in turn, so that they read and write together.
//
// The host defines:
//   CHANNELS   the channels of a work-item, in sample_columns and gather_samples
#include "common/extent.cl"
#include "common/number.cl"
#include "common/team.cl"

typedef JOIN(SCALAR, 4) Square;

typedef struct {
  int image, group, tap, place;  // `place` counts through all the images
  int y, x;                      // the pixel above and to the left, or -2 if none is in reach
  real v, u, mask;               // how far down and right of that pixel
  long mask_at, offset_at;
} Sample;

INLINE int taps_of(Deformation d) { return d.filter[0].size * d.filter[1].size; }
INLINE int channels_of(Deformation d) { return d.groups.size * d.shared; }

// Samples are numbered by image, row, column, tap and group, so neighbours read nearby pixels.
// `offsets` and `masks` are [images, groups, taps, (y and x), rows, columns].
INLINE Sample locate(uint number, Deformation d, global const BITS(T) * offsets,
                     global const BITS(T) * masks) {
  Sample s;
  s.group = peel(&number, d.groups);
  int j = peel(&number, d.filter[1]), i = peel(&number, d.filter[0]);
  s.tap = i * d.filter[1].size + j, s.place = number;
  int column = peel(&number, d.out[1]), row = peel(&number, d.out[0]);
  int plane = d.out[0].size * d.out[1].size, spot = row * d.out[1].size + column;
  s.image = number;
  long planes = (long)((s.image * d.groups.size + s.group) * taps_of(d) + s.tap) * plane;
  s.mask_at = planes + spot, s.offset_at = 2 * planes + spot;
  offsets += s.offset_at;
  real y = d.origin[0] + row * d.stride[0] + i * d.dilation[0] + GET(T, offsets);
  real x = d.origin[1] + column * d.stride[1] + j * d.dilation[1] + GET(T, offsets + plane);
  s.mask = masks ? GET(T, masks + s.mask_at) : 1;
  bool is_near = y >= -1 && y < d.height.size && x >= -1 && x < d.width.size;
  s.y = is_near ? floor(y) : -2, s.x = is_near ? floor(x) : -2;
  s.v = is_near ? y - s.y : y != y ? y : 0, s.u = is_near ? x - s.x : x != x ? x : 0;
  return s;
}

// Where a sample's values start in `columns`.
INLINE long row_of(Sample s, Deformation d) {
  return (long)s.place * channels_of(d) * taps_of(d) + s.tap * (int)d.grouped.size;
}

// A channel's place in a row of `columns`, for tap 0.
INLINE int column_of(uint channel, Deformation d) {
  uint within = peel(&channel, d.grouped);
  return channel * taps_of(d) * d.grouped.size + within;
}

// A pixel outside is zero. It is read at the nearest edge, so that no load waits on a branch.
INLINE real pixel_at(global const BITS(T) * channel, int y, int x, Deformation d) {
  int height = d.height.size, width = d.width.size, step = channels_of(d);
  real value = GET(T, channel + (clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)) * step);
  return (uint)y < height && (uint)x < width ? value : 0;
}

// The pixels round a sample: two above it (x and y), and two below (z and w).
INLINE Square square_at(global const BITS(T) * image, int channel, Sample s, Deformation d) {
  image += (long)s.image * d.height.size * d.width.size * channels_of(d) + channel;
  return (Square)(pixel_at(image, s.y, s.x, d), pixel_at(image, s.y, s.x + 1, d),
                  pixel_at(image, s.y + 1, s.x, d), pixel_at(image, s.y + 1, s.x + 1, d));
}

INLINE real interpolate(Square p, real v, real u) {
  return (1 - v) * ((1 - u) * p.x + u * p.y) + v * ((1 - u) * p.z + u * p.w);
}

// A work-item interpolates CHANNELS channels of one sample.
ENTRY sample_columns(IN(T, offsets), IN(T, masks), Deformation d, IN(T, image), OUT(T, columns)) {
  uint number = get_global_id(0), lane = peel(&number, d.lanes);
  if (number >= d.samples) return;
  Sample s = locate(number, d, offsets, masks);
  real values[CHANNELS];
  EACH(k, CHANNELS) {
    int channel = s.group * d.shared + min((int)(lane + k * d.lanes.size), d.shared - 1);
    values[k] = s.mask * interpolate(square_at(image, channel, s, d), s.v, s.u);
  }
  columns += row_of(s, d);
  EACH(k, CHANNELS) {
    int own = lane + k * d.lanes.size;
    if (own < d.shared) PUT(T, columns + column_of(s.group * d.shared + own, d), values[k]);
  }
}

// A team sums the gradients of one sample's offsets and mask. It also lists what the image's
// gradient needs: the sample's cell, which is the square between its four pixels, where its
// gradients lie in `columns`, and its `shares` of those pixels.
ENTRY sample_gradients(IN(T, offsets), IN(T, masks), Deformation d, int members, IN(T, image),
                       IN(T, columns), OUT(T, grad_offsets), OUT(T, grad_masks), OUT(i32, cells),
                       OUT(i32, rows), OUT(MATH, shares)) {
  local scalar team_scratch[GROUP];
  Team team = team_of(members, team_scratch);
  Sample s = locate(min(team.row, d.samples - 1), d, offsets, masks);
  columns += row_of(s, d);
  real dy = 0, dx = 0, dm = 0;
  for (int own = team.member; own < d.shared; own += team.size) {
    int channel = s.group * d.shared + own;
    real grad = GET(T, columns + column_of(channel, d));
    Square p = square_at(image, channel, s, d);
    dy += grad * ((1 - s.u) * (p.z - p.x) + s.u * (p.w - p.y));
    dx += grad * ((1 - s.v) * (p.y - p.x) + s.v * (p.w - p.z));
    dm += grad * interpolate(p, s.v, s.u);
  }
  dy = team_sum(team, dy), dx = team_sum(team, dx), dm = team_sum(team, dm);
  if (team.member || team.row >= d.samples) return;
  grad_offsets += s.offset_at;
  PUT(T, grad_offsets, s.mask * dy);
  PUT(T, grad_offsets + d.out[0].size * d.out[1].size, s.mask * dx);
  if (masks) PUT(T, grad_masks + s.mask_at, dm);
  int cell =
      ((s.image * d.groups.size + s.group) * (d.height.size + 1) + s.y + 1) * (d.width.size + 1) +
      s.x + 1;
  cells[team.row] = s.y < -1 ? INT_MAX : cell;
  rows[team.row] = row_of(s, d);
  real above = s.mask * (1 - s.v), below = s.mask * s.v;
  vstore4((Square)(above * (1 - s.u), above * s.u, below * (1 - s.u), below * s.u), team.row,
          shares);
}

// A work-item adds to CHANNELS channels of one pixel's gradient. `order` lists the samples by cell,
// and `starts` is where each cell's begin. Two cells side by side are one run of the list.
ENTRY gather_samples(IN(T, columns), IN(i64, order), IN(i32, starts), IN(i32, rows),
                     IN(MATH, shares), OUT(MATH, out), long images, Deformation d) {
  uint image = get_global_id(0), lane = peel(&image, d.lanes), group = peel(&image, d.groups);
  long pixel = image;
  int x = peel(&image, d.width), y = peel(&image, d.height), column[CHANNELS];
  if (image >= images) return;
  starts += ((image * d.groups.size + group) * (d.height.size + 1) + y) * (d.width.size + 1) + x;
  real total[CHANNELS];
  EACH(k, CHANNELS) {
    int own = min((int)(lane + k * d.lanes.size), d.shared - 1);
    total[k] = 0, column[k] = column_of(group * d.shared + own, d);
  }
  for (int is_below = 1; is_below >= 0; --is_below, starts += d.width.size + 1) {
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
  out += (pixel * d.groups.size + group) * d.shared + lane;
  EACH(k, CHANNELS) {
    if (lane + k * d.lanes.size < d.shared) out[k * d.lanes.size] += total[k];
  }
}
