// The layout that _convert_weight_to_int4pack gives on NVIDIA's GPUs: words of the shape
// [width / 8, depth / (32 * WORDS), 8 columns, 4, WORDS]. Word [q, w] of a column has eight of its
// levels from 32 * w on, and nibble i is level 2 * q + 8 * (i % 4) + i / 4 of those.
//
// A weight is (level - 8) * scale + zero, from pairs of the shape [blocks, width, 2].
//
// The host defines:
//   WORDS   1, 2 or 4, which is half of innerKTiles
#define HAS_TABLE 0
#define HAS_ZEROS 1
enum { SCALES_COLUMNS = 0, HAS_WHOLE_TILES = 1 };
#include "common/nibbles.cl"
#include "packed/weight.cl"

enum { TILE_DEPTH = 32 * WORDS };

// A column's 4 * WORDS words in one tile.
INLINE global const uint* words_of(Weight weight, uint n, uint tile) {
  long first = (long)(n / 8) * ((uint)weight.depth / TILE_DEPTH) * 8 + n % 8;
  return (global const uint*)weight.levels + first * 4 * WORDS + tile * 32 * WORDS;
}

// The scale and zero of column n's level k.
INLINE global const BITS(SCALES) * pair_of(Weight weight, long n, int k) {
  return weight.scales + 2 * ((long)(k >> weight.block_shift) * weight.width + n);
}

#ifdef KERNEL_unpack
INLINE float8 unpack_eight(Weight weight, Table table, int first_column, uint i, Extent column) {
  uint k = 8 * peel(&i, column), n = first_column + i;
  global const uint* from = words_of(weight, n, k / TILE_DEPTH) + k / 32 % WORDS;
  uint4 words = (uint4)(from[0], from[WORDS], from[2 * WORDS], from[3 * WORDS]);
  JOIN(BITS(SCALES), 2) pair = *(global const JOIN(BITS(SCALES), 2)*)pair_of(weight, n, k);
  float8 both = DECODE(SCALES, pair.s01010101);
  uint8 levels = words.s00112233 >> (k / 8 % 4 * 4 + (uint8)(0, 16, 0, 16, 0, 16, 0, 16)) & 15;
  return convert_float8(as_int8(levels) - 8) * both.s0 + both.s1;
}
#else
// A matmul adds the zeros' share apart from the levels', so an infinite x meets its own negative.
// A total that is not finite is therefore computed again, weight by weight.
INLINE Columns mended(Weight weight, global const BITS(T) * x, int n, Columns totals) {
  float all = 0, each[COLUMNS];
  EACH(j, COLUMNS) all += LANE(float, totals, j), each[j] = 0;
  if (isfinite(all)) return totals;
  _Pragma("nounroll") for (uint k = 0; k < weight.depth; ++k) {
    float given = GET(T, x + k);
    EACH(j, COLUMNS) {
      uint word = words_of(weight, n + j, k / TILE_DEPTH)[k % 8 / 2 * WORDS + k / 32 % WORDS];
      int level = word >> (k / 8 % 4 * 4 + k % 2 * 16) & 15;
      global const BITS(SCALES)* pair = pair_of(weight, n + j, k);
      each[j] += given * ((level - 8) * GET(SCALES, pair) + GET(SCALES, pair + 1));
    }
  }
  EACH(j, COLUMNS) LANE(float, totals, j) = each[j];
  return totals;
}

// The zeros also take the 8 off the levels.
INLINE Scales load_scales(Weight weight, int n, int k) {
#if CPU_SCHEDULE
  float16 pairs = LOAD(SCALES, pair_of(weight, n, k));
#else
  JOIN(BITS(SCALES), 8) bits = *(global const JOIN(BITS(SCALES), 8)*)pair_of(weight, n, k);
  float8 pairs = (float8)(DECODE(SCALES, bits.lo), DECODE(SCALES, bits.hi));
#endif
  Scales scales;
  scales.factors = pairs.even, scales.zeros = pairs.odd - 8 * pairs.even;
  return scales;
}

#if CPU_SCHEDULE
typedef int16 Line;

INLINE int place_of(int step, int lane) {
  int quarter = lane / (4 * WORDS) * WORDS + lane % WORDS;
  return 32 * quarter + lane / WORDS % 4 * 2 + step % 4 * 8 + step / 4;
}

#if WORDS == 4
INLINE float16 by_quarter(float4 x) { return x.s0123012301230123; }
#elif WORDS == 2
INLINE float16 by_quarter(float4 x) { return x.s0101010123232323; }
#else
INLINE float16 by_quarter(float4 x) { return x.s0000111122223333; }
#endif

INLINE void fetch_ahead(Weight weight, int n, int k) {
  fetch_next_tile(weight, n, k, 4);
  // A column's scales are so far apart that they share a set of the cache, which holds only a few.
  // So they come from memory a tile ahead, and from the last level two lines ahead.
  EACH(span, PACKED_LINE / SPAN) {
    fetch_bytes(pair_of(weight, n + COLUMNS, k + span * SPAN), 64);
    fetch_bytes(pair_of(weight, n, k + 2 * PACKED_LINE + span * SPAN), 64);
  }
}

INLINE Line load_line(Weight weight, int n, uint k) {
  global const uint* from = words_of(weight, n, k / TILE_DEPTH);
#if WORDS == 4
  return as_int16(vload16(0, from));
#elif WORDS == 2
  return as_int16((uint16)(vload8(0, from), vload8(8, from)));  // tiles are eight columns apart
#else
  return as_int16((uint16)(vload4(0, from), vload4(8, from), vload4(16, from), vload4(24, from)));
#endif
}

// A level stays where it is in its half of the word, which saves a shift.
INLINE float unit_of(int step) { return 1.0f / (1 << 4 * (step % 4)); }

INLINE float16 decode_line(Line line, int step, Table table) {
  return convert_float16(line >> step / 4 * 16 & 15 << step % 4 * 4);
}
#else
// A piece is the words [q, ...] of one tile, and x comes in pairs.
enum { STEPS = WORDS, SHARING_STEPS = SPAN < TILE_DEPTH ? SPAN / 32 : WORDS };

INLINE uint place_of(uint piece, uint step, int part) {
  return piece / 4 * TILE_DEPTH + piece % 4 * 2 + 32 * step + 8 * part;
}
INLINE uint4 next_step(uint4 levels) { return levels.yzwx; }

INLINE uint4 load_levels(Weight weight, int n, uint piece) {
  global const uint* from = words_of(weight, n, piece / 4) + piece % 4 * WORDS;
#if WORDS == 4
  return *(global const uint4*)from;
#elif WORDS == 2
  return (*(global const uint2*)from).xyxy;
#else
  return *from;
#endif
}

INLINE float8 decode_step(uint4 levels, Table table, uint low_halves) {
  float4 even = even_levels(levels.x, low_halves), odd = even_levels(levels.x >> 4, low_halves);
  return (float8)(even.xz, odd.xz, even.yw, odd.yw);
}
#endif
#endif
