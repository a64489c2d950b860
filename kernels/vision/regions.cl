// A work-item pools one bin of one region, for CHANNELS channels that lie `blocks` apart. Its
// neighbours take the next channels if those are adjacent in memory, and otherwise the next bins.
// A very large bin is shared by `parts` work-items, each with some of its rows and its own result.
#include "common/extent.cl"
#include "common/faults.cl"
#include "vision/bins.cl"

INLINE Range share_of(Range whole, int part, int parts) {
  int each = parts == 1 ? whole.end - whole.first : (whole.end - whole.first + parts - 1) / parts;
  whole.first += part * each, whole.end = min(whole.end, whole.first + each);
  return whole;
}

ENTRY pool_regions(REGION_PARAMETERS, IN(T, image), long image_stride, long channel_stride,
                   long y_stride, long x_stride, OUT(MATH, out), OUT(i32, sources), long channels,
                   Extent blocks, Extent bin_rows, Extent bin_columns, Extent count, long parts,
                   long message, OUT(i64, fault)) {
  uint part = get_global_id(0), block = channel_stride == 1 ? peel(&part, blocks) : 0;
  int column = peel(&part, bin_columns), row = peel(&part, bin_rows);
  if (channel_stride != 1) block = peel(&part, blocks);
  long number = peel(&part, count);
  if (part >= parts) return;
  regions += regions_offset + 5 * number;
  int picture = image_of(regions, batch), bins = rows * columns, bin = row * columns + column;
  if (picture < 0) report(0, message, fault);
  image += image_offset + max(picture, 0) * image_stride;
  AXES(regions);
  int plane[CHANNELS], source[CHANNELS], dy = y_stride, dx = x_stride;
  real result[CHANNELS];
  EACH(c, CHANNELS) {
    int channel = min((int)(block + c * blocks.size), (int)channels - 1);
    source[c] = SENSITIVE ? channel * bins + bin : channel;
    plane[c] = source[c] * (int)channel_stride, result[c] = 0;
  }

#if KIND == INTERPOLATED
  Range ys = samples_near(down, row, 0, height - 1),
        xs = samples_near(across, column, 0, width - 1);
  if (!SAMPLES) ys = share_of(ys, part, parts);
  for (int i = ys.first; i < ys.end; ++i) {
    real exact_y = sample_at(down, row, i), y = on_image(down, exact_y);
    int top = y, above = top * dy, below = min(top + 1, down.size - 1) * dy;
    for (int j = xs.first; j < xs.end; ++j) {
      real exact_x = sample_at(across, column, j), x = on_image(across, exact_x);
      int first = x, left = first * dx, right = min(first + 1, across.size - 1) * dx;
      real v = y - top, u = x - first;
      bool counts = is_near_image(down, exact_y) && is_near_image(across, exact_x);
      EACH(c, CHANNELS) {
        real value = (1 - v) * (1 - u) * GET(T, image + (plane[c] + above + left)) +
                     (1 - v) * u * GET(T, image + (plane[c] + above + right)) +
                     v * (1 - u) * GET(T, image + (plane[c] + below + left)) +
                     v * u * GET(T, image + (plane[c] + below + right));
        result[c] += counts ? value : 0;
      }
    }
  }
  real divisor = divisor_of(down, across);
#else
  // torchvision's mean leaves out the image's last row and column.
  Range ys = pixels_of(down, row, height - (KIND == MEAN)),
        xs = pixels_of(across, column, width - (KIND == MEAN));
  real area = (real)max(ys.end - ys.first, 0) * max(xs.end - xs.first, 0);
  real divisor = KIND == MEAN && area > 0 ? area : 1;
  if (KIND == LARGEST)
    EACH(c, CHANNELS) result[c] = area > 0 ? -FLT_MAX : 0, source[c] = -1;
  ys = share_of(ys, part, parts);
  for (int y = ys.first; y < ys.end; ++y) {
    for (int x = xs.first; x < xs.end; ++x) {
      EACH(c, CHANNELS) {
        real value = GET(T, image + (plane[c] + y * dy + x * dx));
        if (KIND == MEAN) result[c] += value;
        if (KIND == LARGEST && value > result[c])
          result[c] = value, source[c] = y * across.size + x;
      }
    }
  }
#endif

  EACH(c, CHANNELS) {
    long channel = block + c * blocks.size;
    long at = (((long)part * count.size + number) * channels + channel) * bins + bin;
    if (channel < channels) {
      out[out_offset + at] = KIND == LARGEST ? result[c] : result[c] / divisor;
      if (KIND == LARGEST || SENSITIVE) sources[sources_offset + at] = source[c];
    }
  }
}
