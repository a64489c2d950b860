// The image's gradient. A work-item gathers one pixel's from the regions that cover it, in their
// order, so it needs no atomics. A tile of pixels has one bit for each region, which spares its
// pixels the regions that are elsewhere.
//
// The host defines:
//   TILE_HEIGHT, TILE_WIDTH   a tile's size in pixels
//   CHANNELS                  for gather_regions, the channels of a work-item
#include "common/extent.cl"
#include "vision/bins.cl"

// A work-item tests 32 regions against one tile. Its neighbours test the same ones.
ENTRY mark_tiles(IN(T, regions), RegionPooling p, scalar scale, RegionTiles tiles, OUT(i32, marks),
                 long count, Extent images) {
  uint word = get_global_id(0);
  int left = peel(&word, tiles.across), top = peel(&word, tiles.down), image = peel(&word, images);
  if (word >= tiles.words.size) return;
  long tile = ((long)image * tiles.down.size + top) * tiles.across.size + left;
  left *= TILE_WIDTH, top *= TILE_HEIGHT;
  uint found = 0;
  for (int i = 0; i < min(32, (int)count - 32 * (int)word); ++i) {
    global const BITS(T)* region = regions + 5 * (32 * word + i);
    if (image_of(region, p.batch) != image) continue;
    Axis down = axis_of(region + 2, scale, p.aligned, p.rows.size, p.height),
         across = axis_of(region + 1, scale, p.aligned, p.columns.size, p.width);
    Range ys = bins_near(down, top, top + TILE_HEIGHT - 1),
          xs = bins_near(across, left, left + TILE_WIDTH - 1);
    found |= (uint)(ys.first < ys.end && xs.first < xs.end) << i;
  }
  marks[tile * tiles.words.size + word] = as_int(found);
}

// How much a bin reads of a pixel, along one axis.
INLINE real weight_of(Axis axis, int bin, int pixel) {
#if KIND == BIN_INTERPOLATED
  Range samples = samples_near(axis, bin, pixel, pixel);
  real weight = 0;
  for (int i = samples.first; i < samples.end; ++i) {
    real place = sample_at(axis, bin, i);
    weight += is_near_image(axis, place) ? fmax(1 - fabs(on_image(axis, place) - pixel), 0) : 0;
  }
  return weight;
#else
  Range pixels = pixels_of(axis, bin, axis.size);
  if (pixel < pixels.first || pixel >= pixels.end) return 0;
  return KIND == BIN_MEAN ? K(1.0) / (pixels.end - pixels.first) : 1;
#endif
}

INLINE Range only(Range range, int bin) {
  range.first = max(range.first, bin), range.end = min(range.end, bin + 1);
  return range;
}

// A work-item takes one pixel, for CHANNELS of the result's channels. Its neighbours fill the tile.
// With SENSITIVE, those channels are all of one bin.
ENTRY gather_regions(IN(T, regions), RegionPooling p, scalar scale, RegionTiles tiles,
                     IN(i32, marks), IN(T, grad), IN(i32, sources), OUT(MATH, out), Extent blocks,
                     Extent own_rows, Extent own_columns, long adds) {
  uint image = get_global_id(0) / (TILE_HEIGHT * TILE_WIDTH);
  int inner = get_global_id(0) % (TILE_HEIGHT * TILE_WIDTH);
  int left = peel(&image, tiles.across), top = peel(&image, tiles.down);
  int own_column = peel(&image, own_columns), own_row = peel(&image, own_rows);
  int first = peel(&image, blocks) * CHANNELS, bins = p.rows.size * p.columns.size;
  int x = left * TILE_WIDTH + inner % TILE_WIDTH, y = top * TILE_HEIGHT + inner / TILE_WIDTH;
  if (image >= p.batch || x >= p.width || y >= p.height) return;
  marks += (((long)image * tiles.down.size + top) * tiles.across.size + left) * tiles.words.size;
  int pixel = y * (int)p.width + x, plane[CHANNELS];
  real total[CHANNELS];
  EACH(c, CHANNELS) total[c] = 0, plane[c] = min(first + c, (int)p.channels - 1) * bins;
  for (uint word = 0; word < tiles.words.size; ++word) {
    for (uint found = as_uint(marks[word]); found; found &= found - 1) {
      long number = 32 * word + 31 - clz(found & -found);
      global const BITS(T)* region = regions + 5 * number;
      Axis down = axis_of(region + 2, scale, p.aligned, p.rows.size, p.height),
           across = axis_of(region + 1, scale, p.aligned, p.columns.size, p.width);
      Range ys = bins_near(down, y, y), xs = bins_near(across, x, x);
      if (SENSITIVE) ys = only(ys, own_row), xs = only(xs, own_column);
#if KIND == BIN_INTERPOLATED
      real share = 1 / divisor_of(down, across);
#else
      real share = 1;
#endif
      for (int row = ys.first; row < ys.end && xs.first < xs.end; ++row) {
        real row_weight = weight_of(down, row, y);
        for (int column = xs.first; column < xs.end && row_weight != 0; ++column) {
          real weight = row_weight * weight_of(across, column, x);
          if (weight == 0) continue;
          long at = number * p.channels * bins + row * (int)p.columns.size + column;
          EACH(c, CHANNELS) {
            real term = weight * share * GET(T, grad + at + plane[c]);
            total[c] += KIND != BIN_LARGEST || sources[at + plane[c]] == pixel ? term : 0;
          }
        }
      }
    }
  }
  EACH(c, CHANNELS) {
    long channel = image * p.channels + first + c;
    if (SENSITIVE) channel = channel * bins + own_row * p.columns.size + own_column;
    global real* to = out + channel * p.height * p.width + pixel;
    if (first + c < p.channels) *to = adds ? *to + total[c] : total[c];
  }
}
