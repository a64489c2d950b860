// How the tiled matmul finds and loads a slice of each operand. A load takes neighbours along one
// axis, its run, in one of three ways:
// - a single element, if WIDTH is 1;
// - an aligned vector, if PACE is 0;
// - a loose vector, of elements that lie PACE apart from any address on. The work-item loads the
//   whole words that hold them, and shifts and masks them once they have come. So rows of an odd
//   length, and the rows of an image under each tap, are read where they lie.
//
// The host defines:
//   A_PACE, B_PACE   each operand's PACE
//   PADDED_K         whether k's first dimension ends in padding, which counts as zeros
//   PLANES           0, or for float32 on tensor cores the bfloat16 numbers that a float becomes
#include "gemm/problem.cl"
#include "matrix/staging.cl"

// Where an axis has several dimensions, finding a place takes divisions. The work-group shares that
// work through a table for each operand: the places of the next GROUP k, then of the tile's outers.
#define HAS_TABLES (RANK > 1)

// An image has zeros outside. A vector lies on one side of its edge, unless its run is the image's
// last dimension.
enum { NO_IMAGE, WHOLE_VECTORS, RUN_CROSSES_EDGE };

// An operand as one work-group sees it. Its outers are its m or its n. Those past `last` are not
// stored, so their loads repeat it.
typedef struct {
  Style style;
  global const BITS(T) * data;
  const GemmOperand* operand;
  int first, last, bounds, pace;
  int origin, last_word;  // both count from `data`, which for loose vectors is a whole word
} Side;

enum { IN_WORD = sizeof(BITS(T)) == 2 ? 2 : 1 };  // elements

INLINE Side side_of(Style style, int bounds, int pace, global const BITS(T) * data,
                    const GemmOperand* operand, uint batch, int first, int size) {
  data += operand->base + batch * operand->batch_stride;
  int odd = pace ? (size_t)data / sizeof(*data) % IN_WORD : 0;
  int last = (size - 1) & -(int)(style.along_depth ? 1 : style.width);
  Side side = {style, data - odd, operand, first, last, bounds, pace};
  side.origin = operand->origin.x + odd, side.last_word = (operand->highest + odd) / IN_WORD;
  return side;
}

INLINE void list_outers(local int4* table, Side side, const GemmAxis* axis) {
  for (int i = get_local_id(0); i < side.style.outers; i += GROUP) {
    table[GROUP + i] = (int4)(side.origin, side.operand->origin.yzw) +
                       place_of(axis, side.operand->outer, min(side.first + i, side.last));
  }
}

// The first loose vector of a ragged slice starts before k does.
INLINE void list_depths(local int4* table, Side side, const Gemm* problem, int k) {
  int last = problem->k.size - (side.style.along_depth ? side.style.width : 1);
  k += get_local_id(0);
  table[get_local_id(0)] = place_of(&problem->k, side.operand->depth, clamp(k, 0, last)) +
                           (side.pace ? min(k, 0) : 0) * side.operand->depth[0];
}

// For each of the next GROUP k, how many more come before the padding.
INLINE void list_padding(local int* ahead, const Gemm* problem, int k) {
  if (PADDED_K) ahead[get_local_id(0)] = left_in(&problem->k, max(k + (int)get_local_id(0), 0));
}

// A loose vector in flight: up to eight words (lo), which of its elements count (s8), whether it
// starts in the middle of a word (s9), and how many words it was moved to stay in the tensor (sa).
typedef uint16 Loose;

INLINE int words_of(Side side) {
  return side.style.width * side.pace / IN_WORD + (side.pace == 1 && IN_WORD == 2);
}

INLINE Loose hold_loose(Side side, int offset, uint wanted) {
  int count = words_of(side), word = offset >> (IN_WORD - 1);
  int start = clamp(word, 0, side.last_word + 1 - count);
  global const uint* from = &SOURCE(uint, (global const uint*)side.data, start);
  Loose loose = 0;
  if (count == 3) loose.s012 = vload3(0, from);
  if (count >= 4) loose.s0123 = vload4(0, from);
  if (count == 5) loose.s4 = from[4];
  if (count == 8) loose.s4567 = vload4(1, from);
  loose.s8 = wanted, loose.s9 = offset & (IN_WORD - 1), loose.sa = word - start;
  return loose;
}

// Only the vectors at a tensor's two ends have been moved.
INLINE Loose moved_back(Loose loose) {
  uint8 words = loose.lo;
  _Pragma("nounroll") for (int by = loose.sa; by; by += by < 0 ? 1 : -1) {
    words = by < 0 ? words.s00123456 : words.s12345677;
  }
  loose.lo = words;
  return loose;
}

#define float_from_words(words) as_float4(words)
#define ushort_from_words(words) as_ushort4(words.lo)

// The vector's elements, side by side, with zeros for those that do not count.
INLINE Held elements_of(Side side, Loose loose, bool is_cut) {
  uint4 words = side.pace == 1 ? loose.s0123 : loose.s0246;
  uint shift = 16 * loose.s9;
  if (IN_WORD == 2 && side.pace == 1) {
    words = convert_uint4(upsample(loose.s1234, words) >> (ulong4)shift);
  } else if (IN_WORD == 2) {
    words = (words >> shift & 0xffff) | loose.s1357 >> shift << 16;
  }
  if (!is_cut) {
    words = loose.s8 ? words : (uint4)0;
  } else if (IN_WORD == 2) {
    words &= ((uint4)(loose.s8 | loose.s8 << 15) >> (uint4)(0, 2, 4, 6) & 0x10001) * 0xffff;
  } else {
    words &= -((uint4)loose.s8 >> (uint4)(0, 1, 2, 3) & 1);
  }
#if CHUNK > 1
  return words;
#elif A_PACE || B_PACE
  return JOIN(BITS(T), _from_words)(words);
#else
  return 0;
#endif
}

// Whether some of a loose vector's elements may count, and not others.
INLINE bool may_be_cut(Side side, bool is_first) {
  return side.bounds == RUN_CROSSES_EDGE || (side.style.along_depth && (is_first || PADDED_K));
}

// Loads the slice at `k`, which is `listed` into the tables. The elements that are not `wanted` lie
// outside the image, in padding, or among the first `skipped` k.
INLINE void fetch(Held* held, bool* wanted, Loose* loose, Side side, local const int4* table,
                  local const int* ahead, uint listed, int k, int k_step, int skipped) {
  EACH_LOAD(load, side.style) {
    uint3 at = share_of(side.style, load);
    // The elements from `begin` up to `end` count.
    int width = side.style.width, deep = side.style.along_depth ? width : 1;
    int begin = skipped - (int)at.y, end = PADDED_K ? ahead[listed + at.y] : width;
    wanted[load] = begin < deep && end > 0;
    if (deep == 1) begin = 0, end = width;
#if HAS_TABLES
    int4 place = table[GROUP + at.x] + table[listed + at.y];
    if (side.bounds == RUN_CROSSES_EDGE) {
      int halves = side.pace == 2;
      begin = max(begin, (halves - place.w) >> halves);
      end = min(end, (halves + side.operand->limit.w - place.w) >> halves);
      wanted[load] &= begin < width && end > 0;
      place.w = 0;
    }
    if (side.bounds != NO_IMAGE) wanted[load] &= is_inside(side.operand, place);
    uint offset = place.x;
#else
    uint offset = side.origin + at.y * k_step +
                  min(side.first + (int)at.x, side.last) * side.operand->outer[0].x;
    offset += (uint)k * k_step;
#endif
    if (!wanted[load]) offset = 0;
    if (side.pace) {
      uint counting = ~(~0u << min(end, width)) & ~0u << max(begin, 0);
      loose[load] = hold_loose(side, offset, wanted[load] ? counting : 0);
    } else {
      held[load] = hold(side.style, side.data, offset);
    }
  }
}

#if PLANES
// Two planes add up to the float. An infinity goes into the second, and its sign into the first,
// or else it would be multiplied by the other operand's remainder, which has any sign.
INLINE Held plane_of(Held bits, int plane) {
  vec x = as_float4(bits);
  if (PLANES == 1) return pack(x).xyxy;
  vec high = as_float4(bits & (isinf(x) ? (uint4)0xbf800000 : (uint4)0xffff0000));
  ushort8 halves = as_ushort8(high);
  return (plane ? pack(x - high) : (uint2)(as_uint(halves.s13), as_uint(halves.s57))).xyxy;
}
#endif

// Stores what was fetched. The second plane lies `apart` from the first.
INLINE void stash_fetched(local staged* slice, uint apart, Side side, Held* held,
                          const bool* wanted, Loose* loose, bool is_first) {
  if (side.pace) {
    uint any_moved = 0;
    EACH_LOAD(load, side.style) any_moved |= loose[load].sa;
    if (any_moved)
      EACH_LOAD(load, side.style) loose[load] = moved_back(loose[load]);
  }
  EACH_LOAD(load, side.style) {
    held[load] = side.pace      ? elements_of(side, loose[load], may_be_cut(side, is_first))
                 : wanted[load] ? held[load]
                                : (Held)0;
  }
#if PLANES
  EACH_LOAD(load, side.style) {
    if (PLANES == 2) loose[load].s0123 = plane_of(held[load], 1);
    held[load] = plane_of(held[load], 0);
  }
  if (PLANES == 2) {
    stash(side.style, slice, held);
    EACH_LOAD(load, side.style) held[load] = loose[load].s0123;
    slice += apart;
  }
#endif
  stash(side.style, slice, held);
}
