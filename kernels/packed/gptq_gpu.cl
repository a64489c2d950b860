// A few rows of x times a GPTQ weight, under the gpu schedule, which is bound by reading it.
//
// A work-group multiplies ROWS rows by one split of the words, for ACROSS vectors of columns. Its
// work-items form slices of ACROSS neighbours, and a slice takes RUNS runs of four words, which it
// loads at the very start. Meanwhile the rows and the group indices go to local memory.
//
// The host defines:
//   ROWS     the rows for one work-group
//   ACROSS   the work-items in a slice
//   RUNS     the runs for one slice
#include "common/nibbles.cl"
#include "common/piece.cl"
#include "packed/gptq.cl"

enum { SLICES = GROUP / ACROSS, WORDS = SLICES * RUNS * 4, MIXED = -1 };
// A run's eight vectors of x, and one that puts the next run in other banks.
enum { RUN_PITCH = 9, ROW_PITCH = SLICES * RUNS * RUN_PITCH };

typedef JOIN(BITS(SCALES), 4) ScaleBits;
typedef JOIN(BITS(INDEX), 4) Indices;

// Of four columns, from this element of `scales` on. An offset in bytes that has 32 bits spares a
// GPU the wide additions.
INLINE ScaleBits scale_bits(global const BITS(SCALES) * scales, uint at) {
  return *(global const ScaleBits*)((global const char*)scales + at * (uint)sizeof *scales);
}
INLINE ushort zero_bits(global const int* zeros, int at) {
  return *(global const ushort*)((global const char*)zeros + (uint)(at >> 1));
}
INLINE vec zeros_of(int bits) { return TO_VEC(((ints)bits >> 4 * IOTA & 15) + 1); }

INLINE scalar add_products(scalar sum, vec a, vec b) {
  return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

// Adds the dot product of a word's eight levels with their even and odd elements of x.
INLINE scalar add_word(scalar sum, vec even, vec odd, uint word, uint low_halves) {
  sum = add_products(sum, even, even_levels(word, low_halves));
  return add_products(sum, odd, even_levels(word >> 4, low_halves));
}

// Reports the first index that is out of range, and replaces each such index by 0.
INLINE ints checked(Indices index, BITS(INDEX) count, global long* fault) {
  Indices bad = (index < (Indices)0) | (index >= (Indices)count);
  if (bad.x | bad.y | bad.z | bad.w)
    report(bad.x ? index.x : bad.y ? index.y : bad.z ? index.z : index.w, count, fault);
  return convert_int4(index & ~bad);
}

// With several splits it writes float [splits, rows, width], and otherwise the result.
ENTRY few_rows(IN(i32, levels), IN(i32, zeros), IN(SCALES, scales), IN(INDEX, groups),
               long group_count, int words, int width, OUT(i64, fault), OUT(MATH, partials),
               OUT(T, out), IN(T, x), int rows, Extent row_tiles, Extent column_tiles,
               uint low_halves) {
  local vec scratch[ROWS * larger(ROW_PITCH, GROUP)];
  // Where each row's group starts in `scales`. For each word, the same if its rows agree, or else
  // MIXED; and the sum of x over those rows.
  local ints row_groups[2 * WORDS];
  local int word_groups[WORDS] __attribute__((aligned(16)));
  local scalar word_sums[ROWS * WORDS] __attribute__((aligned(16)));
  uint split = GROUP_ID, id = get_local_id(0), slice = id / ACROSS;
  int first_row = peel(&split, row_tiles) * ROWS;
  int first_column = peel(&split, column_tiles) * ACROSS * LANES, first_word = split * WORDS;
  int n = min(first_column + (int)(id % ACROSS) * LANES, width - LANES);
  int last = min(words - first_word, WORDS) - 1;

  uint4 held[RUNS][4];
  EACH(i, RUNS)
    EACH(w, 4) {
      long word = first_word + min((int)(i * SLICES + slice) * 4 + w, last);
      held[i][w] = *(global const uint4*)(levels + word * width + n);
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
    run_scales[i] = scale_bits(scales, max(group.x, 0) + n),
    run_zeros[i] = zero_bits(zeros, max(group.x, 0) + n);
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
          dots[r].x = add_word(dots[r].x, even, odd, held[i][w].x, low_halves);
          dots[r].y = add_word(dots[r].y, even, odd, held[i][w].y, low_halves);
          dots[r].z = add_word(dots[r].z, even, odd, held[i][w].z, low_halves);
          dots[r].w = add_word(dots[r].w, even, odd, held[i][w].w, low_halves);
        }
      vec scale = run * 4 <= last ? DECODE(SCALES, run_scales[i]) : (vec)0;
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
        row_scales[j] = scale_bits(scales, group + n), row_zeros[j] = zero_bits(zeros, group + n);
      }
      local const scalar* from = (local const scalar*)(scratch + run * RUN_PITCH + turn % 4 * 2);
      EACH(j, 8) {
        ints level = as_int4(held[0][0] >> (j % 4 * 8 + j / 4 * 4) & 15);
        ints zero = ((ints)row_zeros[j] >> 4 * IOTA & 15) + 1;
        vec weight = DECODE(SCALES, row_scales[j]) * TO_VEC(level - zero);
        EACH(r, ROWS) sums[r] += from[r * ROW_PITCH * LANES + j] * weight;
      }
      EACH(j, RUNS * 4 - 1) held[j / 4][j % 4] = held[(j + 1) / 4][(j + 1) % 4];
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
      partials[at] = sum;
    } else {
      PUT(T, out + at, sum);
    }
  }
}
