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
//   TILE_M, TILE_N, TILE_K   as in gpu.cl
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

// A mask keeps a loose vector's elements from `begin` up to `end`. Looking one up in local memory
// takes a quarter of the instructions that making it does. But XMX is bound by that memory's port.
#define LOOKS_UP_MASKS ((A_PACE || B_PACE) && !(STEP == 16 && WAVE <= 16))
enum {
  LOOSE_WIDTH = IN_WORD == 2 && CHUNK > 1 ? 8 : 4,
  MASKS = (LOOSE_WIDTH + 1) * (LOOSE_WIDTH + 1)
};

// Names a mask: by its place in the list, or by a bit for each element. Zero keeps nothing.
INLINE uint mask_at(int begin, int end) {
  if (!LOOKS_UP_MASKS) return ~(~0u << min(end, (int)LOOSE_WIDTH)) & ~0u << max(begin, 0);
  return clamp(begin, 0, (int)LOOSE_WIDTH) * (LOOSE_WIDTH + 1) + clamp(end, 0, (int)LOOSE_WIDTH);
}

INLINE uint4 mask_named(local const uint4* masks, uint name) {
  if (LOOKS_UP_MASKS) return masks[name];
  if (IN_WORD == 1) return -((uint4)name >> (uint4)(0, 1, 2, 3) & 1);
  return ((uint4)(name | name << 15) >> (uint4)(0, 2, 4, 6) & 0x10001) * 0xffff;
}

INLINE void list_masks(local uint4* masks) {
  for (int i = get_local_id(0); i < MASKS; i += GROUP) {
    int4 begin = i / (LOOSE_WIDTH + 1), end = i % (LOOSE_WIDTH + 1);
    int4 low = IOTA * IN_WORD, high = low + (IN_WORD - 1);
    masks[i] =
        as_uint4((low >= begin & low < end & 0xffff) | (high >= begin & high < end & ~0xffff));
  }
}

// A loose vector in flight. Its words are single numbers, so that the unused ones take no
// registers.
typedef struct {
  uint word[8];
  int offset;  // of its first element
  uint mask;   // its name
} Loose;

INLINE int words_of(Side side) {
  return side.style.width * side.pace / IN_WORD + (side.pace == 1 && IN_WORD == 2);
}

// Returns whether the words had to be taken from elsewhere, to stay within the tensor.
INLINE bool hold_loose(Loose* loose, Side side, int offset, uint mask) {
  int count = words_of(side), word = offset >> (IN_WORD - 1);
  int start = min(max(word, 0), side.last_word + 1 - count);
  global const uint* from = &SOURCE(uint, (global const uint*)side.data, start);
  uint4 low = count == 3 ? (uint4)(vload3(0, from), 0) : vload4(0, from);
  uint4 high = count == 8 ? vload4(1, from) : (uint4)(count == 5 ? from[4] : 0);
  EACH(i, 4) loose->word[i] = low[i], loose->word[4 + i] = high[i];
  loose->offset = offset, loose->mask = mask;
  return start != word;
}

// For the few vectors at a tensor's two ends.
INLINE void load_by_word(Loose* loose, Side side) {
  EACH(i, 8) {
    int word = min(max((loose->offset >> (IN_WORD - 1)) + i, 0), side.last_word);
    if (i < words_of(side)) loose->word[i] = SOURCE(uint, (global const uint*)side.data, word);
  }
}

// 32 bits of two words, from `shift` modulo 32 on.
INLINE uint funnel(uint high, uint low, uint shift) {
#ifdef __AMDGCN__
  return __builtin_amdgcn_alignbit(high, low, shift);
#else
  return shift & 16 ? as_uint(as_ushort4((uint2)(low, high)).s12) : low;
#endif
}

#define float_from_words(words) as_float4(words)
#define ushort_from_words(words) as_ushort4(words.lo)

// The vector's elements, side by side, with zeros for those that do not count.
INLINE Held elements_of(Side side, const Loose* loose, local const uint4* masks, bool is_cut) {
  uint4 words = 0;
  uint shift = 16 * loose->offset;
  EACH(i, 4) {
    uint low = loose->word[side.pace * i], high = loose->word[side.pace * i + 1];
    words[i] = IN_WORD == 1     ? low
               : side.pace == 1 ? funnel(high, low, shift)
                                : (low >> shift & 0xffff) | high >> shift << 16;
  }
  words = is_cut ? words & mask_named(masks, loose->mask) : loose->mask ? words : (uint4)0;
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
// outside the image, in padding, or among the first `skipped` k. Returns whether any loose
// vector lies at an end of the tensor.
INLINE bool fetch(Held* held, bool* wanted, Loose* loose, Side side, local const int4* table,
                  local const int* ahead, uint listed, int k, int k_step, int skipped) {
  bool is_at_end = false;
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
      is_at_end |= hold_loose(loose + load, side, offset, wanted[load] ? mask_at(begin, end) : 0);
    } else {
      held[load] = hold(side.style, side.data, offset);
    }
  }
  return is_at_end;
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
                          const bool* wanted, Loose* loose, local const uint4* masks,
                          bool is_at_end, bool is_first) {
  if (is_at_end)
    EACH_LOAD(load, side.style) load_by_word(loose + load, side);
  EACH_LOAD(load, side.style) {
    held[load] = side.pace      ? elements_of(side, loose + load, masks, may_be_cut(side, is_first))
                 : wanted[load] ? held[load]
                                : (Held)0;
  }
#if PLANES
  EACH(plane, PLANES) {
    Held halves[TILE_K * (TILE_M + TILE_N) / GROUP];  // no fewer than either side's loads
    EACH_LOAD(load, side.style) halves[load] = plane_of(held[load], plane);
    stash(side.style, slice + plane * apart, halves);
  }
#else
  stash(side.style, slice, held);
#endif
}
