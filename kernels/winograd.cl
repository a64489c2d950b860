// The transforms of Winograd's F(4x4, 3x3), with the points 0, +-A, +-B and infinity. A work-item
// transforms one tile for a vector of neighbouring channels. `expand` turns a square of pixels
// into 36 coefficients, and `contract` turns 36 into a square of pixels. A `side` of 6 is the
// input, 4 the output and 3 the weights; gradients take the transposed transforms. Each kernel
// calls one function, whose body PoCL would otherwise compile three times.
//
// The host defines:
//   SIDE   `side`, on a GPU. A CPU takes the argument, so that it compiles two programs, not five
#include "common/extent.cl"
#if CPU_SCHEDULE
#include "common/transpose.cl"
#endif

INLINE int known_side(int given) {
#if CPU_SCHEDULE
  return given;
#else
  return SIDE;
#endif
}

// Counts up to a side, which is from 3 to `most`.
#define EACH_OF_SIDE(i, side, most) \
  EACH(i, most)                     \
    if (i < 3 || i < side)

// These points lose about half as many digits as the usual 1 and 2.
#define A 0.70710678118654752f
#define B 1.41421356237309505f

typedef struct {
  long pixel, coefficient;
  int image, y, x, channels, height, width;
} Tile;

INLINE Tile tile_of(const WinogradLayout* layout, uint item) {
  uint fast = peel(&item, layout->channels_first ? layout->vectors : layout->tiles);
  uint own = layout->channels_first ? item : fast, image = own + layout->first_tile;
  int channel = (layout->channels_first ? fast : item) * LANES;
  Tile tile;
  tile.x = layout->left + 4 * peel(&image, layout->across);
  tile.y = layout->top + 4 * peel(&image, layout->down);
  tile.image = image, tile.height = layout->height, tile.width = layout->width;
  tile.pixel = image * layout->batch_stride + channel * layout->channel_stride +
               (long)tile.y * layout->row_stride + (long)tile.x * layout->stride;
  tile.coefficient = own * layout->tile_step + channel * layout->channel_step;
  tile.channels = layout->channels - channel;
  return tile;
}

// Whether a row or a column of a tile lies within the image.
INLINE bool has_row(Tile tile, int i) { return (uint)(tile.y + i) < tile.height; }
INLINE bool has_column(Tile tile, int j) { return (uint)(tile.x + j) < tile.width; }

// In place: `side` values become six.
INLINE void expand_line(vec* v, int side) {
  vec d0 = v[0], d1 = v[1], d2 = v[2], even_a, odd_a, even_b, odd_b;
  if (side == 6) {
    vec d3 = v[3], d4 = v[4];
    even_a = d4 - 2 * d2, odd_a = d3 - 2 * d1, even_b = d4 - 0.5f * d2, odd_b = d3 - 0.5f * d1;
    v[0] = d0 - 2.5f * d2 + d4;
    v[5] += d1 - 2.5f * d3;
  } else if (side == 4) {
    vec d3 = v[5] = v[3];
    even_a = d0 + 0.5f * d2, odd_a = d1 + 0.5f * d3, even_b = d0 + 2 * d2, odd_b = d1 + 2 * d3;
  } else {
    even_a = (d0 + 0.5f * d2) * (-2.0f / 3), odd_a = d1 * (-2.0f / 3);
    even_b = (d0 + 2 * d2) * (1.0f / 6), odd_b = d1 * (1.0f / 6);
    v[5] = d2;
  }
  v[1] = even_a + A * odd_a;
  v[2] = even_a - A * odd_a;
  v[3] = even_b + B * odd_b;
  v[4] = even_b - B * odd_b;
}

// `size` is the number of elements that the image spans. Only weights are ever flipped.
COLD void expand_tile(uint item, WinogradLayout layout, global const BITS(T) * image,
                      global scalar* coefficients, int side, long size, bool flipped) {
  Tile tile = tile_of(&layout, item);
  vec v[36];
  COLD_LOOP for (int i = 0; i < side; ++i) {
    long row = tile.pixel + (long)i * layout.row_stride;
    vec pixels[8];
#if CPU_SCHEDULE
    // Eight rows of pixels transpose into vectors of channels faster than those can be gathered.
    if (has_row(tile, i) && layout.stride == 1 && tile.channels >= 8 && row >= 0 &&
        row + 7 * layout.channel_stride + 8 <= size) {
      UNROLL for (int c = 0; c < 8; ++c) pixels[c] =
          LOAD(T, image + row + c * layout.channel_stride);
      transpose8(pixels);
      EACH(j, 6) pixels[j] = has_column(tile, j) ? pixels[j] : (vec)0;
    } else {
      EACH_OF_SIDE(j, side, 6) {
        pixels[j] =
            has_row(tile, i) && has_column(tile, j)
                ? READ(T, image + row + j * layout.stride, layout.channel_stride, tile.channels)
                : (vec)0;
      }
    }
#else
    // What lies outside reads the first element, as a branch would make each load wait alone.
    BITS(T) bits[SIDE];
    UNROLL for (int j = 0; j < side; ++j) {
      bits[j] = image[has_row(tile, i) & has_column(tile, j) ? row + j * layout.stride : 0];
    }
    ISSUE_LOADS;
    UNROLL for (int j = 0; j < side; ++j) {
      pixels[j] = has_row(tile, i) & has_column(tile, j) ? JOIN(T, _decode)(ONE, bits[j]) : 0;
    }
#endif
    if (side == 3 && flipped) pixels[3] = pixels[0], pixels[0] = pixels[2], pixels[2] = pixels[3];
    expand_line(pixels, side);
    UNROLL for (int j = 0; j < 6; ++j) v[6 * i + j] = pixels[j];
  }
  coefficients += tile.coefficient;
  COLD_LOOP for (int j = 0; j < 6; ++j) {
    vec column[6];
    EACH_OF_SIDE(i, side, 6) column[i] = v[6 * i + j];
    if (side == 3 && flipped) column[3] = column[0], column[0] = column[2], column[2] = column[3];
    expand_line(column, side);
    UNROLL for (int i = 0; i < 6; ++i)
        STORE(MATH, coefficients + (6 * i + j) * layout.coefficient_stride, column[i]);
  }
}

ENTRY expand(WinogradLayout layout, IN(T, image), OUT(MATH, coefficients), int side, long size,
             int flipped) {
  if (get_global_id(0) >= layout.items) return;
  expand_tile(get_global_id(0), layout, image, coefficients, known_side(side), size, flipped);
}

// In place: six values become `side`.
INLINE void contract_line(vec v[6], int side) {
  vec even_a = v[1] + v[2], odd_a = A * (v[1] - v[2]), even_b = v[3] + v[4],
      odd_b = B * (v[3] - v[4]);
  if (side == 3) even_a *= -2.0f / 3, odd_a *= -2.0f / 3, even_b *= 1.0f / 6, odd_b *= 1.0f / 6;
  v[0] += even_a + even_b;
  v[1] = odd_a + odd_b;
  v[2] = 0.5f * even_a + 2 * even_b;
  v[3] = 0.5f * odd_a + 2 * odd_b;
  if (side == 3) v[2] += v[5];
  if (side == 4) v[3] += v[5];
}

// One result by its definition. A NaN ends the sum, which keeps a diverged model's steps short.
INLINE scalar plain_sum(const PlainConvolution* plain, global const BITS(T) * pixels,
                        global const BITS(T) * window, int y, int x) {
  scalar sum = 0;
  _Pragma("nounroll") for (int line = 0; line < plain->depth * plain->rows && sum == sum; ++line) {
    int plane = line / plain->rows, i = line - plane * plain->rows, row = y + plain->top + i;
    long from = plane * plain->pixels.depth + row * plain->pixels.y;
    long weights = plane * plain->window.depth + i * plain->window.y;
    scalar part = 0;
    _Pragma("nounroll") for (int j = 0; j < plain->columns; ++j) {
      int column = x + plain->left + j;
      bool inside = (uint)row < plain->height && (uint)column < plain->width;
      scalar pixel = inside ? GET(T, pixels + from + column * plain->pixels.x) : 0;
      part += pixel * GET(T, window + weights + j * plain->window.x);
    }
    sum += part;
  }
  return sum;
}

COLD void contract_tile(uint item, WinogradLayout layout, global BITS(T) * image,
                        global const scalar* coefficients, int side, global const BITS(T) * bias,
                        long bias_stride, PlainConvolution plain, global const BITS(T) * pixels,
                        global const BITS(T) * window) {
  Tile tile = tile_of(&layout, item);
  image += tile.pixel, coefficients += tile.coefficient;
  long channel = layout.channels - tile.channels;
  vec shift = bias ? READ(T, bias + channel * bias_stride, bias_stride, tile.channels) : (vec)0;
  vec v[4][6];
  COLD_LOOP for (int j = 0; j < 6; ++j) {
    vec column[6];
    UNROLL for (int i = 0; i < 6; ++i) column[i] =
        LOAD(MATH, coefficients + (6 * i + j) * layout.coefficient_stride);
    contract_line(column, side);
    EACH(i, 4) v[i][j] = column[i];
  }
  EACH(i, 4) contract_line(v[i], side);
  // The transforms spread an infinity or a NaN over the tile, which is then computed without them.
  vec total = 0;
  EACH(i, 4) total += (v[i][0] + v[i][1]) + (v[i][2] + v[i][3]);
  if (any_lane(!isfinite(total) && BELOW(tile.channels))) {
    int count = min(tile.channels, LANES) * side * side;
    _Pragma("nounroll") for (int each = 0; each < count; ++each) {
      int j = each % side, i = each / side % side, lane = each / (side * side);
      if (!has_row(tile, i) || !has_column(tile, j)) continue;
      long own = channel + lane;
      long first_pixel = tile.image * plain.pixels.image + own * plain.pixels.channel;
      long first_tap = tile.image * plain.window.image + own * plain.window.channel + plain.origin;
      scalar sum =
          plain_sum(&plain, pixels + first_pixel, window + first_tap, tile.y + i, tile.x + j);
      if (bias) sum += GET(T, bias + own * bias_stride);
      PUT(T, image + lane * layout.channel_stride + i * layout.row_stride + j * layout.stride, sum);
    }
    return;
  }
#if CPU_SCHEDULE
  if (side == 4 && layout.stride == 1 && tile.channels >= 8 && has_row(tile, 3) &&
      has_column(tile, 3)) {
    UNROLL for (int i = 0; i < 4; i += 2) {
      vec rows[8];  // two rows of four pixels, for each channel once transposed
      UNROLL for (int j = 0; j < 8; ++j) rows[j] = v[i + j / 4][j % 4] + shift;
      transpose8(rows);
      UNROLL for (int c = 0; c < 8; ++c) {
        WIDE(BITS(T)) bits = JOIN(T, _encode)(WIDE, rows[c]);
        vstore4(bits.lo, 0, image + c * layout.channel_stride + i * layout.row_stride);
        vstore4(bits.hi, 0, image + c * layout.channel_stride + (i + 1) * layout.row_stride);
      }
    }
    return;
  }
#endif
  COLD_LOOP for (int i = 0; i < side; ++i) {
    EACH_OF_SIDE(j, side, 4) {
      if (!has_row(tile, i) || !has_column(tile, j)) continue;
      WRITE(T, image + i * layout.row_stride + j * layout.stride, layout.channel_stride,
            tile.channels, v[i][j] + shift);
    }
  }
}

ENTRY contract(WinogradLayout layout, OUT(T, image), IN(MATH, coefficients), int side, IN(T, bias),
               long bias_stride, PlainConvolution plain, IN(T, pixels), IN(T, window)) {
  if (get_global_id(0) >= layout.items) return;
  contract_tile(get_global_id(0), layout, image, coefficients, known_side(side), bias, bias_stride,
                plain, pixels, window);
}
