// The transforms of Winograd's F(4x4, 3x3), with the points 0, +-A, +-B and infinity. A work-item
// transforms one tile for a vector of neighbouring channels. `expand` turns SIDE by SIDE pixels
// into 36 coefficients, and `contract` turns 36 into SIDE by SIDE pixels. A SIDE of 6 is the
// input, 4 the output and 3 the weights; gradients take the transposed transforms.
#include "common/apart.cl"
#include "common/extent.cl"
#if CPU_SCHEDULE
#include "common/transpose.cl"
#endif

// A CPU's programs take the side as an argument, so that there are two to compile and not five.
#if CPU_SCHEDULE
#define SIDE side
#define EACH_OF_SIDE(i, most) UNROLL for (int i = 0; i < most; ++i) if (i < 3 || i < side)
#else
#define EACH_OF_SIDE(i, most) EACH(i, SIDE)
#endif

// These points lose about half as many digits as the usual 1 and 2.
#define A 0.70710678118654752f
#define B 1.41421356237309505f

typedef struct {
  long pixel, coefficient;
  int image, y, x, channels;
} Tile;

INLINE Tile tile_of(const WinogradLayout* layout, uint item) {
  uint fast = peel(&item, layout->channels_first ? layout->vectors : layout->tiles);
  uint own = layout->channels_first ? item : fast, image = own + layout->first_tile;
  int channel = (layout->channels_first ? fast : item) * LANES;
  Tile tile;
  tile.x = layout->left + 4 * peel(&image, layout->across);
  tile.y = layout->top + 4 * peel(&image, layout->down);
  tile.image = image;
  tile.pixel = image * layout->batch_stride + channel * layout->channel_stride +
               (long)tile.y * layout->row_stride + (long)tile.x * layout->stride;
  tile.coefficient = own * layout->tile_step + channel * layout->channel_step;
  tile.channels = layout->channels - channel;
  return tile;
}

#define ROW_INSIDE(i) ((uint)(tile.y + (i)) < layout.height)
#define COLUMN_INSIDE(j) ((uint)(tile.x + (j)) < layout.width)

#ifdef KERNEL_expand
// In place: SIDE values become six.
INLINE void expand_line(vec* v, int side) {
  vec d0 = v[0], d1 = v[1], d2 = v[2], even_a, odd_a, even_b, odd_b;
  if (SIDE == 6) {
    vec d3 = v[3], d4 = v[4];
    even_a = d4 - 2 * d2, odd_a = d3 - 2 * d1, even_b = d4 - 0.5f * d2, odd_b = d3 - 0.5f * d1;
    v[0] = d0 - 2.5f * d2 + d4;
    v[5] += d1 - 2.5f * d3;
  } else if (SIDE == 4) {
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

#define EXPAND_PARAMETERS \
  WinogradLayout layout, IN(T, image), OUT(MATH, coefficients), int side, long size, int flipped
#define EXPAND_ARGUMENTS layout, BOTH(image), BOTH(coefficients), side, size, flipped
// `size` is the number of elements that the image spans. Only weights are ever flipped.
ENTRY_APART(expand, EXPAND_PARAMETERS, EXPAND_ARGUMENTS) {
  if (ITEM >= layout.items) return;
  Tile tile = tile_of(&layout, ITEM);
  OPEN(image);
  vec v[36];
  COLD_LOOP for (int i = 0; i < SIDE; ++i) {
    long row = tile.pixel + (long)i * layout.row_stride;
    vec pixels[8];
#if CPU_SCHEDULE
    // Eight rows of pixels transpose into vectors of channels faster than those can be gathered.
    if (ROW_INSIDE(i) && layout.stride == 1 && tile.channels >= 8 && row >= 0 &&
        row + 7 * layout.channel_stride + 8 <= size) {
      UNROLL for (int c = 0; c < 8; ++c) pixels[c] =
          LOAD(T, image + row + c * layout.channel_stride);
      transpose8(pixels);
      EACH(j, 6) pixels[j] = COLUMN_INSIDE(j) ? pixels[j] : (vec)0;
    } else {
      EACH_OF_SIDE(j, 6) {
        pixels[j] = ROW_INSIDE(i) && COLUMN_INSIDE(j) ? READ(T, image + row + j * layout.stride,
                                                             layout.channel_stride, tile.channels)
                                                      : (vec)0;
      }
    }
#else
    // What lies outside reads the first element, as a branch would make each load wait alone.
    BITS(T) bits[SIDE];
    UNROLL for (int j = 0; j < SIDE; ++j) {
      bits[j] = image[ROW_INSIDE(i) & COLUMN_INSIDE(j) ? row + j * layout.stride : 0];
    }
    ISSUE_LOADS;
    UNROLL for (int j = 0; j < SIDE; ++j) {
      pixels[j] = ROW_INSIDE(i) & COLUMN_INSIDE(j) ? JOIN(T, _decode)(ONE, bits[j]) : 0;
    }
#endif
    if (SIDE == 3 && flipped) pixels[3] = pixels[0], pixels[0] = pixels[2], pixels[2] = pixels[3];
    expand_line(pixels, side);
    UNROLL for (int j = 0; j < 6; ++j) v[6 * i + j] = pixels[j];
  }
  coefficients += coefficients_offset + tile.coefficient;
  COLD_LOOP for (int j = 0; j < 6; ++j) {
    vec column[6];
    EACH_OF_SIDE(i, 6) column[i] = v[6 * i + j];
    if (SIDE == 3 && flipped) column[3] = column[0], column[0] = column[2], column[2] = column[3];
    expand_line(column, side);
    UNROLL for (int i = 0; i < 6; ++i)
        STORE(MATH, coefficients + (6 * i + j) * layout.coefficient_stride, column[i]);
  }
}
#endif

#ifdef KERNEL_contract
// In place: six values become SIDE.
INLINE void contract_line(vec v[6], int side) {
  vec even_a = v[1] + v[2], odd_a = A * (v[1] - v[2]), even_b = v[3] + v[4],
      odd_b = B * (v[3] - v[4]);
  if (SIDE == 3) even_a *= -2.0f / 3, odd_a *= -2.0f / 3, even_b *= 1.0f / 6, odd_b *= 1.0f / 6;
  v[0] += even_a + even_b;
  v[1] = odd_a + odd_b;
  v[2] = 0.5f * even_a + 2 * even_b;
  v[3] = 0.5f * odd_a + 2 * odd_b;
  if (SIDE == 3) v[2] += v[5];
  if (SIDE == 4) v[3] += v[5];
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

#define CONTRACT_PARAMETERS                                                            \
  WinogradLayout layout, OUT(T, image), IN(MATH, coefficients), int side, IN(T, bias), \
      long bias_stride, PlainConvolution plain, IN(T, pixels), IN(T, window)
#define CONTRACT_ARGUMENTS                                                                     \
  layout, BOTH(image), BOTH(coefficients), side, BOTH(bias), bias_stride, plain, BOTH(pixels), \
      BOTH(window)
ENTRY_APART(contract, CONTRACT_PARAMETERS, CONTRACT_ARGUMENTS) {
  if (ITEM >= layout.items) return;
  Tile tile = tile_of(&layout, ITEM);
  image += image_offset + tile.pixel;
  coefficients += coefficients_offset + tile.coefficient;
  long channel = layout.channels - tile.channels;
  vec shift = bias ? READ(T, bias + bias_offset + channel * bias_stride, bias_stride, tile.channels)
                   : (vec)0;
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
    int count = min(tile.channels, LANES) * SIDE * SIDE;
    _Pragma("nounroll") for (int each = 0; each < count; ++each) {
      int j = each % SIDE, i = each / SIDE % SIDE, lane = each / (SIDE * SIDE);
      if (!ROW_INSIDE(i) || !COLUMN_INSIDE(j)) continue;
      long own = channel + lane;
#define START_IN(steps) (tile.image * steps.image + own * steps.channel)
      scalar sum = plain_sum(&plain, pixels + pixels_offset + START_IN(plain.pixels),
                             window + window_offset + plain.origin + START_IN(plain.window),
                             tile.y + i, tile.x + j);
      if (bias) sum += GET(T, bias + bias_offset + own * bias_stride);
      PUT(T, image + lane * layout.channel_stride + i * layout.row_stride + j * layout.stride, sum);
    }
    return;
  }
#if CPU_SCHEDULE
  if (SIDE == 4 && layout.stride == 1 && tile.channels >= 8 && ROW_INSIDE(3) && COLUMN_INSIDE(3)) {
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
  COLD_LOOP for (int i = 0; i < SIDE; ++i) {
    EACH_OF_SIDE(j, 4) {
      if (!ROW_INSIDE(i) || !COLUMN_INSIDE(j)) continue;
      WRITE(T, image + i * layout.row_stride + j * layout.stride, layout.channel_stride,
            tile.channels, v[i][j] + shift);
    }
  }
}
#endif
