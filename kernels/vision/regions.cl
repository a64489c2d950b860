// A work-item pools one bin of one region, for CHANNELS channels that lie `blocks` apart. Its
// neighbours take the next channels if those are adjacent in memory, and otherwise the next bins.
// A very large bin is shared by `parts` work-items, each with some of its rows and its own result.
//
// The host defines:
//   CHANNELS   the channels of a work-item
#include "common/extent.cl"
#include "common/faults.cl"
#include "vision/bins.cl"

INLINE Range share_of(Range whole, int part, int parts) {
  int each = parts == 1 ? whole.end - whole.first : (whole.end - whole.first + parts - 1) / parts;
  whole.first += part * each, whole.end = min(whole.end, whole.first + each);
  return whole;
}

ENTRY pool_regions(IN(T, regions), RegionPooling p, scalar scale, IN(T, image), Volume stride,
                   OUT(MATH, out), OUT(i32, sources), Extent blocks, Extent count, long parts,
                   long message, OUT(i64, fault)) {
  uint part = get_global_id(0), block = stride.c == 1 ? peel(&part, blocks) : 0;
  int column = peel(&part, p.columns), row = peel(&part, p.rows);
  if (stride.c != 1) block = peel(&part, blocks);
  long number = peel(&part, count);
  if (part >= parts) return;
  regions += 5 * number;
  int picture = image_of(regions, p.batch), bins = p.rows.size * p.columns.size,
      bin = row * p.columns.size + column;
  if (picture < 0) report(0, message, fault);
  image += max(picture, 0) * stride.n;
  Axis down = axis_of(regions + 2, scale, p.aligned, p.rows.size, p.height),
       across = axis_of(regions + 1, scale, p.aligned, p.columns.size, p.width);
  int plane[CHANNELS], source[CHANNELS], dy = stride.y, dx = stride.x;
  real result[CHANNELS];
  EACH(c, CHANNELS) {
    int channel = min((int)(block + c * blocks.size), (int)p.channels - 1);
    source[c] = SENSITIVE ? channel * bins + bin : channel;
    plane[c] = source[c] * (int)stride.c, result[c] = 0;
  }

#if KIND == BIN_INTERPOLATED
  Range ys = samples_near(down, row, 0, p.height - 1),
        xs = samples_near(across, column, 0, p.width - 1);
  if (!SAMPLES) ys = share_of(ys, part, parts);
  for (int i = ys.first; i < ys.end; ++i) {
    real exact_y = sample_at(down, row, i), y = on_image(down, exact_y);
    int top = y, above = top * dy, below = min(top + 1, down.size - 1) * dy;
    for (int j = xs.first; j < xs.end; ++j) {
      real exact_x = sample_at(across, column, j), x = on_image(across, exact_x);
      int first = x, left = first * dx, right = min(first + 1, across.size - 1) * dx;
      real v = y - top, u = x - first;
      bool counts = is_near_image(down, exact_y) && is_near_image(across, exact_x);
      BITS(T) read[CHANNELS][4];
      EACH(c, CHANNELS) {
        EACH(k, 4) read[c][k] = image[plane[c] + (k / 2 ? below : above) + (k % 2 ? right : left)];
      }
      ISSUE_LOADS;
      EACH(c, CHANNELS) {
        real pixel[4];
        EACH(k, 4) pixel[k] = JOIN(T, _decode)(ONE, read[c][k]);
        real value = (1 - v) * (1 - u) * pixel[0] + (1 - v) * u * pixel[1] +
                     v * (1 - u) * pixel[2] + v * u * pixel[3];
        result[c] += counts ? value : 0;
      }
    }
  }
  real divisor = divisor_of(down, across);
#else
  // torchvision's mean leaves out the image's last row and column.
  Range ys = pixels_of(down, row, p.height - (KIND == BIN_MEAN)),
        xs = pixels_of(across, column, p.width - (KIND == BIN_MEAN));
  real area = (real)max(ys.end - ys.first, 0) * max(xs.end - xs.first, 0);
  real divisor = KIND == BIN_MEAN && area > 0 ? area : 1;
  if (KIND == BIN_LARGEST)
    EACH(c, CHANNELS) result[c] = area > 0 ? -FLT_MAX : 0, source[c] = -1;
  ys = share_of(ys, part, parts);
  for (int y = ys.first; y < ys.end; ++y) {
    for (int x = xs.first; x < xs.end; ++x) {
      EACH(c, CHANNELS) {
        real value = GET(T, image + (plane[c] + y * dy + x * dx));
        if (KIND == BIN_MEAN) result[c] += value;
        if (KIND == BIN_LARGEST && value > result[c])
          result[c] = value, source[c] = y * across.size + x;
      }
    }
  }
#endif

  EACH(c, CHANNELS) {
    long channel = block + c * blocks.size;
    long at = (((long)part * count.size + number) * p.channels + channel) * bins + bin;
    if (channel < p.channels) {
      out[at] = KIND == BIN_LARGEST ? result[c] : result[c] / divisor;
      if (KIND == BIN_LARGEST || SENSITIVE) sources[at] = source[c];
    }
  }
}
