// How a work-group brings a slice of an operand into local memory. Each work-item loads its share
// as raw bits, and holds them while the slice before is multiplied. Nothing branches on the data or
// converts it until it is stashed, so the loads overlap each other and the arithmetic.
#include "matrix/unit.cl"

// A slice is `outers` by `depth`. A load takes `width` neighbours along k, or else along the outer
// axis, and neighbouring work-items take neighbouring loads. All are known at compile time.
typedef struct {
  uint outers, depth, width, along_depth;
} Style;

// Along the outer axis, a work-item loads this many consecutive k, to transpose them in registers.
#define STACK(outers, depth, width, along_depth) \
  ((along_depth) || CHUNK == 1 ? 1 : CHUNK == 2 || (outers) * (depth) < 4 * GROUP * (width) ? 2 : 4)
#define LOADS_IN_STACKS(loads, stack) (((loads) / (stack) + GROUP - 1) / GROUP * (stack))
#define LOADS(outers, depth, width, along_depth) \
  LOADS_IN_STACKS((outers) * (depth) / (width), STACK(outers, depth, width, along_depth))
#define STACK_OF(style) STACK(style.outers, style.depth, style.width, style.along_depth)
#define EACH_LOAD(load, style) \
  UNROLL for (uint load = 0;   \
              load < LOADS(style.outers, style.depth, style.width, style.along_depth); ++load)

// Where a load starts in the slice: the outer index (x) and k (y). A work-item whose last stack
// lies past the slice repeats another's, and z is then zero.
INLINE uint3 share_of(Style style, uint load) {
  uint stack = STACK_OF(style), turn = load / stack, id = get_local_id(0);
  uint across = (style.along_depth ? style.depth : style.outers) / style.width;
  uint lines = style.along_depth ? style.outers : style.depth / stack;
  // The first form shows a compiler that a work-item's loads lie a constant apart.
  bool even = GROUP % across == 0;
  uint along = (even ? id : id + turn * GROUP) % across * style.width;
  uint line = even ? id / across + turn * (GROUP / across) : (id + turn * GROUP) / across;
  bool is_own = (turn + 1) * GROUP <= across * lines || line < lines;
  if (!is_own) line = lines - 1;
  return style.along_depth ? (uint3)(line, along, is_own)
                           : (uint3)(along, line * stack + load % stack, is_own);
}

// An offset in bytes that is short enough to add to a buffer's address within the load.
#if SCALAR_BITS == 64
typedef ulong Bytes;
#else
typedef uint Bytes;
#endif
#define SOURCE(type, data, offset) \
  (*(global const type*)((global const char*)(data) + (Bytes)(offset) * (Bytes)sizeof *(data)))

#if CHUNK == 1
typedef WIDE(BITS(T)) Held;

INLINE Held hold(Style style, global const BITS(T) * data, uint offset) {
  return style.width == 1 ? (Held)SOURCE(BITS(T), data, offset) : SOURCE(Held, data, offset);
}

// Stores four consecutive k of one outer index.
INLINE void stash_run(local staged* slice, uint outers, uint outer, uint k, vec x) {
  local staged* to = slice + staged_at(outers, outer, k);
  to[0] = x.x, to[PITCH(outers)] = x.y, to[2 * PITCH(outers)] = x.z, to[3 * PITCH(outers)] = x.w;
}

INLINE void stash_stack(Style style, local staged* slice, uint outer, uint k, const Held* held) {
  vec x = DECODE(T, held[0]);
  if (style.width == 1) {
    slice[staged_at(style.outers, outer, k)] = x.x;
  } else if (style.along_depth) {
    stash_run(slice, style.outers, outer, k, x);
  } else {
    *(local vec*)(slice + staged_at(style.outers, outer, k)) = x;
  }
}

#else
typedef uint4 Held;

INLINE Held hold(Style style, global const BITS(T) * data, uint offset) {
  uint bytes = style.width * sizeof *data;
  if (bytes == 16) return SOURCE(uint4, data, offset);
  if (bytes == 8) return SOURCE(uint2, data, offset).xyxy;
  return bytes == 4 ? (Held)SOURCE(uint, data, offset) : (Held)SOURCE(ushort, data, offset);
}

// Stores the first `count` halves, which are consecutive k of one outer index.
INLINE void stash_bits(local staged* slice, uint outers, uint outer, uint k, uint count, uint4 x) {
  local staged* to = slice + staged_at(outers, outer, k);
  uint each = min(count, (uint)CHUNK);
  UNROLL for (uint i = 0; i < count; i += each, to += PITCH(outers) * CHUNK) {
    if (each == 8) *(local uint4*)to = x;
    if (each == 4) *(local uint2*)to = i ? x.hi : x.lo;
    if (each == 2) *(local uint*)to = x[i / 2];
    if (each == 1) *to = x.x;
  }
}

INLINE void stash_run(local staged* slice, uint outers, uint outer, uint k, vec x) {
  stash_bits(slice, outers, outer, k, 4, pack(x).xyxy);
}

// Element i of two consecutive k.
INLINE uint pair_at(const Held* held, uint i) {
  ushort2 first = as_ushort2(held[0][i / 2]), second = as_ushort2(held[1][i / 2]);
  return as_uint(i % 2 ? (ushort2)(first.y, second.y) : (ushort2)(first.x, second.x));
}

INLINE void stash_stack(Style style, local staged* slice, uint outer, uint k, const Held* held) {
  uint stack = STACK_OF(style);
  if (style.along_depth) {
    stash_bits(slice, style.outers, outer, k, style.width, held[0]);
    return;
  }
  slice += staged_at(style.outers, outer, k);
  if (CHUNK == 2 && style.width > 1) {
    UNROLL for (uint i = 0; i < style.width; i += 4) {
      *(local uint4*)(slice + i * CHUNK) = (uint4)(pair_at(held, i), pair_at(held, i + 1),
                                                   pair_at(held, i + 2), pair_at(held, i + 3));
    }
    return;
  }
  UNROLL for (uint i = 0; i < style.width; ++i) {
    uint2 words = (uint2)(pair_at(held, i), pair_at(held + stack - 2, i));
    stash_bits(slice + i * CHUNK, style.outers, 0, 0, stack, words.xyxy);
  }
}
#endif

INLINE void stash(Style style, local staged* slice, const Held* held) {
  EACH_LOAD(load, style) {
    uint3 at = share_of(style, load);
    if (load % STACK_OF(style) == 0 && at.z) stash_stack(style, slice, at.x, at.y, held + load);
  }
}
