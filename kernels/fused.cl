// What the kernels that torch.compile generates are written in; see torch_ocl/_compiler.
//
// Every value is a vector: a `vec` for the floating dtypes, `longs` for int64, and `ints` for the
// other integers and for bool, which is 1 or 0. In a row's last vector, the lanes beyond the row
// repeat its last element.
//
// The host defines:
//   IS_ALIGNED   whether each tensor that is accessed in whole vectors starts at one
#include "common/faults.cl"
#include "common/philox.cl"
#include "common/team.cl"
#include "common/whole_numbers.cl"

#if SCALAR_BITS == 64
ACCESSORS(f32)
#endif
ACCESSORS(f16)
ACCESSORS(bf16)

// A whole vector, at a multiple of LANES from its tensor's start. A test of its address would make
// each load wait alone.
#define READ_WHOLE(T, p) (IS_ALIGNED ? load_##T(p) : read_##T(p, 1, LANES))
#define WRITE_WHOLE(T, p, x) (IS_ALIGNED ? store_##T(p, x) : write_##T(p, 1, LANES, x))

// Merging these two, once for each halving of LANES, leaves the total in every lane.
#define EVEN_LANES(V, x) (V)((x).even, (x).even)
#define ODD_LANES(V, x) (V)((x).odd, (x).odd)

// Python's % and //, for indices that may be negative.
#define FLOOR_MOD(a, b) (((a) % (b) + (b)) % (b))
#define FLOOR_DIV(a, b) (((a) - FLOOR_MOD(a, b)) / (b))

INLINE longs counting_longs(long first, long end) {
  return min(first + to_longs((ints)IOTA), (longs)(end - 1));
}

// GATHER and SCATTER for the lanes that are `wanted`. The others read as zero.
#define MASKED_ACCESSORS(T, V)                                                                  \
  INLINE V gather_where_##T(global const BITS(T) * p, longs offsets, ints wanted) {             \
    WIDE(BITS(T)) bits;                                                                         \
    UNROLL for (int i = 0; i < LANES; ++i) {                                                    \
      LANE(BITS(T), bits, i) = LANE(int, wanted, i) ? p[LANE(long, offsets, i)] : 0;            \
    }                                                                                           \
    return to_##V(T##_decode(WIDE, bits));                                                      \
  }                                                                                             \
  COLD void scatter_where_##T(global BITS(T) * p, longs offsets, ints wanted, int count, V x) { \
    WIDE(BITS(T)) bits = T##_encode(WIDE, x);                                                   \
    UP_TO(i, 0, count, LANES) {                                                                 \
      if (LANE(int, wanted, i)) p[LANE(long, offsets, i)] = LANE(BITS(T), bits, i);             \
    }                                                                                           \
  }
#if SCALAR_BITS == 64
MASKED_ACCESSORS(f64, vec)
#endif
MASKED_ACCESSORS(f32, vec)
MASKED_ACCESSORS(f16, vec)
MASKED_ACCESSORS(bf16, vec)
MASKED_ACCESSORS(b8, ints)
MASKED_ACCESSORS(u8, ints)
MASKED_ACCESSORS(i8, ints)
MASKED_ACCESSORS(i16, ints)
MASKED_ACCESSORS(i32, ints)
MASKED_ACCESSORS(i64, longs)
#ifdef FLOAT8_DTYPES
#define MASKED_FLOAT8_ACCESSORS(T) MASKED_ACCESSORS(T, vec)
FLOAT8_DTYPES(MASKED_FLOAT8_ACCESSORS)
#endif

COLD void report_lanes(ints fine, longs given, long size, global long* fault) {
  COLD_LOOP for (int i = 0; i < LANES; ++i) {
    if (!LANE(int, fine, i)) report(LANE(long, given, i), size, fault);
  }
}

// Reports the first lane that is not `fine`, as in faults.cl.
INLINE void require(ints fine, longs given, long size, global long* fault) {
  if (!all_lanes(fine)) report_lanes(fine, given, size, fault);
}

// Adds `x` to `*sum`, and what that addition rounds away to `*lost` (Knuth's two-sum).
INLINE void add_exactly(vec* sum, vec* lost, vec x) {
  vec total = *sum + x, added = total - *sum;
  *lost += (*sum - (total - added)) + (x - added);
  *sum = total;
}

// A random number depends only on its seed and place, since a backward pass may draw it again.
INLINE Block block_at(longs seed, longs place) { return philox((Philox){FIRST(seed), 0}, place); }

// Philox2x32-10, whose two words come side by side. A loop has no use for a block of four.
#define PHILOX_PAIRS(name, U)                                            \
  INLINE U name(ulong seed, U number) {                                  \
    U a = number, b = seed >> 32;                                        \
    UNROLL for (uint round = 0; round < 10; ++round) {                   \
      U product = (a & 0xfffffffful) * 0xD256D193ul;                     \
      a = product >> 32 ^ b ^ (ulong)((uint)seed + round * 0x9E3779B9u); \
      b = product;                                                       \
    }                                                                    \
    return (a & 0xfffffffful) | b << 32;                                 \
  }
PHILOX_PAIRS(pair_for_each_lane, WIDE(ulong))

COLD words scattered_words(ulong seed, words place) {
  WIDE(ulong) pairs = pair_for_each_lane(seed, WIDE(convert_ulong)(place >> 1));
  return WIDE(convert_uint)(pairs >> WIDE(convert_ulong)((place & 1u) * 32u));
}

#if LANES == 16
#define HALF(name) name##8
#elif LANES == 8
#define HALF(name) name##4
#else
#define HALF(name) name##2
#endif
PHILOX_PAIRS(pair_for_two_lanes, HALF(ulong))

// Two neighbouring places share a pair.
INLINE vec random_uniform(longs seed, ints place) {
#if LANES > 1
  if (FIRST(place) % 2 == 0 && all_lanes(to_bool(place == FIRST(place) + IOTA))) {
    HALF(ulong) number = HALF(convert_ulong)(WIDE(as_uint)(place).even >> 1);
    return to_vec(unit_float(WIDE(as_uint)(pair_for_two_lanes(FIRST(seed), number))));
  }
#endif
  return to_vec(unit_float(scattered_words(FIRST(seed), WIDE(as_uint)(place))));
}

// Box and Muller's transform.
INLINE vec random_normal(longs seed, ints place) {
  Block block = block_at(seed, to_longs(place));
  return to_vec(sqrt(-2 * log(1 - unit_float(block.word[0]))) *
                cos(6.2831853f * unit_float(block.word[1])));
}

INLINE longs random_integer(longs seed, ints place, longs low, longs high) {
  Block block = block_at(seed, to_longs(place));
  return low + WIDE(as_long)(upsample(block.word[0], block.word[1]) % WIDE(as_ulong)(high - low));
}
