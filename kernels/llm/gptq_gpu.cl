// A few rows of x times a weight in GPTQ's format (see gptq.cl), which is bound by reading it.
//
// A work-group multiplies ROWS rows by one split of the words, for ACROSS vectors of columns. Its
// work-items form slices of ACROSS neighbours, and a slice takes RUNS runs of four words, which it
// loads at the very start. Meanwhile the rows and the group indices go to local memory.
#include "common/extent.cl"
#include "common/faults.cl"
#include "common/nibbles.cl"
#include "common/piece.cl"

#define SLICES (GROUP / ACROSS)
#define WORDS (SLICES * RUNS * 4)
// A run's eight vectors of x, and one that puts the next run in other banks.
#define RUN_PITCH 9
#define ROW_PITCH (SLICES * RUNS * RUN_PITCH)
#define MIXED (-1)

typedef JOIN(BITS(SCALES), 4) ScaleBits;
typedef JOIN(BITS(INDEX), 4) Indices;

// Of the four columns from n on, in the group that starts at this element. An offset in bytes that
// has 32 bits spares a GPU the wide additions.
#define AT_BYTE(type, p, offset) (*(global const type*)((global const char*)(p) + (uint)(offset)))
#define LOAD_SCALES(start) AT_BYTE(ScaleBits, scales, (uint)((start) + n) * sizeof *scales)
#define LOAD_ZEROS(start) AT_BYTE(ushort, zeros, ((start) + n) >> 1)
INLINE vec scales_of(ScaleBits bits) { return JOIN(SCALES, _decode)(WIDE, bits); }
INLINE vec zeros_of(int bits) { return TO_VEC(((ints)bits >> 4 * IOTA & 15) + 1); }

INLINE scalar add_products(scalar sum, vec a, vec b) {
  return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

// Reports the first index that is out of range, and replaces each such index by 0.
INLINE ints checked(Indices index, BITS(INDEX) count, global long* fault) {
  Indices bad = (index < (Indices)0) | (index >= (Indices)count);
  if (bad.x | bad.y | bad.z | bad.w)
    report(bad.x ? index.x : bad.y ? index.y : bad.z ? index.z : index.w, count, fault);
  return convert_int4(index & ~bad);
}

// With several splits it writes float [splits, rows, width], and otherwise the result.
ENTRY gptq_rows(IN(i32, packed), IN(i32, zeros), IN(SCALES, scales), IN(INDEX, groups),
                long group_count, int words, int width, OUT(i64, fault), OUT(MATH, partials),
                OUT(T, out), IN(T, x), int rows, Extent row_tiles, Extent column_tiles,
                uint low_halves) {
  local vec scratch[ROWS * larger(ROW_PITCH, GROUP)];
  // Where each row's group starts in `scales`. For each word, the same if its rows agree, or else
  // MIXED; and the sum of x over those rows.
  local ints row_groups[2 * WORDS];
  local int word_groups[WORDS] __attribute__((aligned(16)));
  local scalar word_sums[ROWS * WORDS] __attribute__((aligned(16)));
  OPEN(packed), OPEN(zeros), OPEN(scales), OPEN(groups), OPEN(x);
  uint split = GROUP_ID, id = get_local_id(0), slice = id / ACROSS;
  int first_row = peel(&split, row_tiles) * ROWS;
  int first_column = peel(&split, column_tiles) * ACROSS * LANES, first_word = split * WORDS;
  int n = min(first_column + (int)(id % ACROSS) * LANES, width - LANES);
  int last = min(words - first_word, WORDS) - 1;

  uint4 levels[RUNS][4];
  EACH(i, RUNS)
    EACH(w, 4) {
      long word = first_word + min((int)(i * SLICES + slice) * 4 + w, last);
      levels[i][w] = *(global const uint4*)(packed + word * width + n);
    }
  // Words past the last repeat it, with an x of zero. So do rows, which are not stored.
  for (uint i = id; i < ROWS * WORDS; i += GROUP) {
    int w = i % WORDS, r = i / WORDS;
    long word = first_word + min(w, last), row = min(first_row + r, rows - 1);
    global const Indices* given = (global const Indices*)(groups + 8 * word);
    Indices low_given = given[0], high_given = given[1];
    Piece pieces[8 / PIECE];
    EACH(p, 8 / PIECE) pieces[p] = load_piece(x + 8 * (row * words + word) + p * PIECE);
    scalar value[8];
    EACH(p, 8 / PIECE) {
      scalar numbers[PIECE];
      UNPACK(numbers, zero_unless(w <= last, pieces[p]));
      EACH(e, PIECE) value[p * PIECE + e] = numbers[e];
    }
    vec even = (vec)(value[0], value[2], value[4], value[6]);
    vec odd = (vec)(value[1], value[3], value[5], value[7]), both = even + odd;
    local vec* to = scratch + r * ROW_PITCH + w / 4 * RUN_PITCH + w % 4 * 2;
    to[0] = even, to[1] = odd;
    word_sums[i] = (both.x + both.y) + (both.z + both.w);
    ints low = checked(low_given, group_count, fault) * width;
    ints high = checked(high_given, group_count, fault) * width;
    ints apart = (low ^ low.x) | (high ^ low.x);
    if (r == 0) {
      row_groups[2 * w] = (ints)(low.even, high.even);
      row_groups[2 * w + 1] = (ints)(low.odd, high.odd);
      word_groups[w] =
          apart.x | apart.y | apart.z | apart.w | !isfinite(word_sums[i]) ? MIXED : low.x;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  bool is_mixed = false;
  ScaleBits run_scales[RUNS];
  ushort run_zeros[RUNS];
  EACH(i, RUNS) {
    ints group = ((local const ints*)word_groups)[i * SLICES + slice];
    is_mixed |=
        (group.x == MIXED) | (group.y != group.x) | (group.z != group.x) | (group.w != group.x);
    // The quick way would take one infinity from another. The first row's count as MIXED.
    UNROLL for (int r = 1; r < ROWS; ++r) {
      vec part = ((local const vec*)word_sums)[r * WORDS / 4 + i * SLICES + slice];
      is_mixed |= !isfinite((part.x + part.y) + (part.z + part.w));
    }
    run_scales[i] = LOAD_SCALES(max(group.x, 0)), run_zeros[i] = LOAD_ZEROS(max(group.x, 0));
  }
  vec sums[ROWS];
  EACH(r, ROWS) sums[r] = 0;
  if (!is_mixed) {
    // One scale and zero serve a run, so they are applied to its dot products.
    EACH(i, RUNS) {
      int run = i * SLICES + slice;
      vec dots[ROWS];
      EACH(r, ROWS) dots[r] = 0;
      EACH(w, 4)
        EACH(r, ROWS) {
          local const vec* from = scratch + r * ROW_PITCH + run * RUN_PITCH + 2 * w;
          vec even = from[0], odd = from[1];
#define ADD_COLUMN(c)                                                                 \
  dots[r].c = add_products(dots[r].c, even, even_levels(levels[i][w].c, low_halves)); \
  dots[r].c = add_products(dots[r].c, odd, even_levels(levels[i][w].c >> 4, low_halves));
          ADD_COLUMN(s0) ADD_COLUMN(s1) ADD_COLUMN(s2) ADD_COLUMN(s3)
        }
      vec scale = run * 4 <= last ? scales_of(run_scales[i]) : (vec)0;
      vec zero = zeros_of(run_zeros[i]);
      EACH(r, ROWS) {
        vec part = ((local const vec*)word_sums)[r * WORDS / 4 + run];
        sums[r] += scale * (dots[r] - ((part.x + part.y) + (part.z + part.w)) * zero);
      }
    }
  } else {
    // Each row has a group of its own, as when a model was quantised in order of activation. The
    // words move up, so that no index is computed.
    _Pragma("nounroll") for (int turn = 0; turn < RUNS * 4; ++turn) {
      int run = turn / 4 * SLICES + slice, w = run * 4 + turn % 4;
      if (w > last) break;
      ScaleBits row_scales[8];
      ushort row_zeros[8];
      EACH(j, 8) {
        int group = ((local const int*)row_groups)[8 * w + j];
        row_scales[j] = LOAD_SCALES(group), row_zeros[j] = LOAD_ZEROS(group);
      }
      local const scalar* from = (local const scalar*)(scratch + run * RUN_PITCH + turn % 4 * 2);
      EACH(j, 8) {
        ints level = as_int4(levels[0][0] >> (j % 4 * 8 + j / 4 * 4) & 15);
        ints zero = ((ints)row_zeros[j] >> 4 * IOTA & 15) + 1;
        vec weight = scales_of(row_scales[j]) * TO_VEC(level - zero);
        EACH(r, ROWS) sums[r] += from[r * ROW_PITCH * LANES + j] * weight;
      }
      EACH(j, RUNS * 4 - 1) levels[j / 4][j % 4] = levels[(j + 1) / 4][(j + 1) % 4];
    }
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  EACH(r, ROWS) scratch[r * GROUP + id] = sums[r];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint i = id; i < ROWS * ACROSS * LANES; i += GROUP) {
    int r = i / (ACROSS * LANES), c = i % (ACROSS * LANES);
    scalar sum = 0;
    EACH(s, SLICES) sum += ((local const scalar*)(scratch + r * GROUP + s * ACROSS))[c];
    if (first_row + r >= rows || first_column + c >= width) continue;
    long at = ((long)split * rows + first_row + r) * width + first_column + c;
    if (partials) {
      partials[partials_offset + at] = sum;
    } else {
      PUT(T, out + out_offset + at, sum);
    }
  }
}
