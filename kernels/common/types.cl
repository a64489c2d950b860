// Dtypes, and loads and stores that convert between a dtype and the program's arithmetic type.
// Every program includes this file. docs/kernels.md is a guide to it.
//
// The host defines:
//   T, MATH                short names, such as f16: the main dtype, and that of its arithmetic
//   SCALAR, SCALAR_BITS    the arithmetic type, and its width or that of a complex one's part
//   FLOATING               whether that is a floating-point type
//   DTYPES                 X(name) for each dtype in use, but for the following
//   FLOAT8_DTYPES          only if any is in use: the same for the float8 ones
//   COMPLEX_DTYPES, REAL   only in a complex program: the same for those, and the type of a part
//   USES_DOUBLE            only if a dtype in use needs float64
//   LANES, GROUP           the width of a vec, and the size of a work-group
//   CPU_SCHEDULE           whether the schedule is cpu, with long work-items in groups of one
//   KERNEL_name            only for the one kernel that the program is for
//   ON_MESA, ON_LLVMPIPE   only on rusticl, and only on its CPU device
//   LOSES_STORES           only on rusticl before Mesa 26
#include "arguments.h"

#ifdef USES_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
// Mesa inlines functions itself. When clang has done it first, structs go to scratch memory.
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#ifdef ON_MESA
#define INLINE static
#else
#define INLINE ALWAYS_INLINE
#endif
// For a function that reaches a barrier, which llvmpipe cannot call.
#ifdef ON_LLVMPIPE
#define TOGETHER ALWAYS_INLINE
#else
#define TOGETHER INLINE
#endif
// Mesa 25 does not see that copying a struct reads it. So where one is filled, copied and filled
// again with no branch between, as in an unrolled loop, it drops the first stores. Here each return
// passes a branch that Mesa can remove only once it understands such copies, and which then costs
// nothing.
#ifdef LOSES_STORES
INLINE void pass_branch(void) {
  struct {
    volatile int value;
  } first, copy;
  first.value = 0;
  copy = first;
  if (copy.value) first.value = 1;
}
#define return \
  for (pass_branch();;) return
#endif
#define UNROLL _Pragma("unroll")
#define EACH(i, count) UNROLL for (int i = 0; i < (count); ++i)
#define NOINLINE static __attribute__((noinline))
// For code off the fast path. A GPU needs it unrolled to keep arrays in registers, while a CPU
// driver's compile time grows with every copy.
#if CPU_SCHEDULE
#define COLD NOINLINE
#define COLD_LOOP _Pragma("nounroll")
#define UP_TO(i, first, end, most) COLD_LOOP for (int i = first; i < (end) && i < most; ++i)
#else
#define COLD INLINE
#define COLD_LOOP UNROLL
#define UP_TO(i, first, end, most) UNROLL for (int i = first; i < most; ++i) if (i < (end))
#endif
// Follows loads that should be in flight together. AMD's compiler would otherwise move them down to
// their first use, to save registers, and nothing would hide their latency.
#ifdef __AMDGCN__
#define ISSUE_LOADS __asm__ volatile("" ::: "memory")
#else
#define ISSUE_LOADS
#endif
#define ENTRY kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
// A long launch comes in pieces, whose offsets get_group_id() does not count. An offset is a
// multiple of GROUP. Without the rounding, LLVM for AMD fetches its middle bytes with a vector
// load.
#define GROUP_ID (get_group_id(0) + (get_global_offset(0) + GROUP - 1) / GROUP)

#if LANES == 1
#define WIDE(name) name
#define IOTA 0
#define FIRST(v) (v)
#define LOAD_LANES(p) (*(p))
#define STORE_LANES(v, p) (*(p) = (v))
#else
#define WIDE(name) JOIN(name, LANES)
#define FIRST(v) (v).s0
#define LOAD_LANES(p) WIDE(vload)(0, p)
#define STORE_LANES(v, p) WIDE(vstore)(v, 0, p)
#endif

// Combining a vector with each of these swizzles of itself leaves the total in every lane.
#if LANES == 1
#define ROTATIONS(X)
#define LANES_REVERSED(v) (v)
#elif LANES == 4
#define IOTA ((int4)(0, 1, 2, 3))
#define ROTATIONS(X) X(s2301) X(s1032)
#define LANES_REVERSED(v) (v).s3210
#elif LANES == 8
#define IOTA ((int8)(0, 1, 2, 3, 4, 5, 6, 7))
#define ROTATIONS(X) X(s45670123) X(s23016745) X(s10325476)
#define LANES_REVERSED(v) (v).s76543210
#elif LANES == 16
#define IOTA ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
#define ROTATIONS(X) \
  X(s89abcdef01234567) X(s45670123cdef89ab) X(s23016745ab89efcd) X(s1032547698badcfe)
#define LANES_REVERSED(v) (v).sfedcba9876543210
#endif

#ifdef REAL
#define COMPLEX 1
typedef REAL real;
#else
#define COMPLEX 0
typedef SCALAR real;
#endif

typedef SCALAR scalar;
typedef WIDE(SCALAR) vec;
typedef WIDE(int) ints;
typedef WIDE(long) longs;
#define TO_VEC(v) WIDE(JOIN(convert_, SCALAR))(v)

// A comparison of vecs gives a `mask`, which is as wide as they are.
#if SCALAR_BITS == 64
typedef longs mask;
#define TO_MASK(v) WIDE(convert_long)(v)
#define AS_MASK(v) WIDE(as_long)(v)
#else
typedef ints mask;
#define TO_MASK(v) WIDE(convert_int)(v)
#define AS_MASK(v) WIDE(as_int)(v)
#endif

// Halves `step` from `size` down to 1. The body runs at least once, as PoCL's compile time doubles
// with every barrier that can be bypassed.
#define EACH_HALF(step, size) for (int step = (size) / 2, more = 1; more; step /= 2, more = step)

// Of scalars or of vecs. A NaN in `a` is passed over.
#define larger(a, b) ((a) > (b) ? (a) : (b))

// Lane `i` of a vector variable, to read or to assign. Mesa keeps a variable in scratch memory if
// it is ever seen as another type, as in a union, while not every compiler can subscript a vector.
#if LANES == 1
#define LANE(type, v, i) (v)
#elif defined(ON_MESA)
#define LANE(type, v, i) (v)[i]
#else
#define LANE(type, v, i) ((private type*)&(v))[i]
#endif

// The sum of a vector's lanes, and the largest of them, for which NaNs may be passed over.
INLINE scalar lane_sum(vec x) {
#define ADD_ROTATED(rotation) x += x.rotation;
  ROTATIONS(ADD_ROTATED)
  return FIRST(x);
}

INLINE scalar lane_max(vec x) {
#define KEEP_LARGER(rotation) x = larger(x, x.rotation);
  ROTATIONS(KEEP_LARGER)
  return FIRST(x);
}

// PoCL's any() and all() are chains of branches.
INLINE bool any_nonzero(ints x) {
  int any = 0;
  EACH(i, LANES) any |= LANE(int, x, i);
  return any != 0;
}
INLINE bool any_lane(mask flags) { return any_nonzero(WIDE(convert_int)(flags)); }
INLINE bool all_lanes(ints flags) { return !any_nonzero(flags == 0); }

// Whether the lanes are consecutive offsets.
INLINE bool is_dense(ints offsets) { return !any_nonzero(offsets - FIRST(offsets) - IOTA); }

// Indices from `first` on, of which those from `end` on repeat the last. Both arguments of min()
// are vectors here and elsewhere, since Oclgrind misreads a scalar one.
INLINE ints counting(int first, int end) { return min(first + (ints)IOTA, (ints)(end - 1)); }

// The lanes below `count`.
#define BELOW(count) TO_MASK((ints)IOTA < (int)min((long)(count), (long)LANES))

// How each dtype is stored.
#define BITS(T) JOIN(T, _bits)
#define b8_bits uchar
#define u8_bits uchar
#define i8_bits char
#define u16_bits ushort
#define i16_bits short
#define u32_bits uint
#define i32_bits int
#define u64_bits ulong
#define i64_bits long
#define f16_bits ushort
#define bf16_bits ushort
#define f32_bits float
#define f64_bits double
#define real_bits real

// A tensor is a pointer to its first element, or null if it is absent. OpenCL passes only whole
// buffers, so an offset comes too, which the host adds where the kernel's body begins.
#define IN(T, name) global const BITS(T) * name, long name##_offset
#define OUT(T, name) global BITS(T) * name, long name##_offset

// Stored bits to numbers and back, for a width N that is empty for one lane. Neither half type
// needs any support from the device.
#define F16_CODEC(N, LOAD, STORE)                                                              \
  INLINE float##N f16_widen##N(ushort##N bits) { return LOAD(0, (private const half*)&bits); } \
  INLINE ushort##N f16_narrow##N(float##N x) {                                                 \
    ushort##N bits;                                                                            \
    STORE(x, 0, (private half*)&bits);                                                         \
    return bits;                                                                               \
  }
#define BF16_CODEC(N)                                                    \
  INLINE ushort##N bf16_narrow##N(float##N x) {                          \
    uint##N word = as_uint##N(x);                                        \
    uint##N nearest_even = (word + 0x7fffu + ((word >> 16) & 1u)) >> 16; \
    return convert_ushort##N(x != x ? (uint##N)0x7fc0u : nearest_even);  \
  }
#ifdef ON_MESA
// A lane at a time, since a vector that is read through a pointer to half goes to scratch memory.
#define HALF_CODECS(N)                                             \
  INLINE float##N f16_widen##N(ushort##N bits) {                   \
    float##N x = 0;                                                \
    UNROLL for (int i = 0; i < N; ++i) x[i] = f16_widen(bits[i]);  \
    return x;                                                      \
  }                                                                \
  INLINE ushort##N f16_narrow##N(float##N x) {                     \
    ushort##N bits = 0;                                            \
    UNROLL for (int i = 0; i < N; ++i) bits[i] = f16_narrow(x[i]); \
    return bits;                                                   \
  }                                                                \
  BF16_CODEC(N)
#else
#define HALF_CODECS(N) F16_CODEC(N, vload_half##N, vstore_half##N##_rte) BF16_CODEC(N)
#endif
#define HALF_CODECS_OF(N) HALF_CODECS(N)
F16_CODEC(, vload_half, vstore_half_rte)
BF16_CODEC()
#if LANES > 1
HALF_CODECS_OF(LANES)
#endif

// W is WIDE for a vector and ONE for a scalar.
#define ONE(name) name
#define b8_decode(W, bits) (W(convert_int)((bits) != (uchar)0) & 1)
#define u8_decode(W, bits) (bits)
#define i8_decode(W, bits) (bits)
#define u16_decode(W, bits) (bits)
#define i16_decode(W, bits) (bits)
#define u32_decode(W, bits) (bits)
#define i32_decode(W, bits) (bits)
#define u64_decode(W, bits) (bits)
#define i64_decode(W, bits) (bits)
#define f16_decode(W, bits) W(f16_widen)(bits)
#define bf16_decode(W, bits) W(as_float)(W(convert_uint)(bits) << 16)
#define f32_decode(W, bits) (bits)
#define f64_decode(W, bits) (bits)

// Narrow integers wrap, which a direct conversion from a float does not promise.
#define b8_encode(W, x) (W(convert_uchar)((x) != 0) & (uchar)1)
#define u8_encode(W, x) W(convert_uchar)(W(convert_int)(x))
#define i8_encode(W, x) W(convert_char)(W(convert_int)(x))
#define u16_encode(W, x) W(convert_ushort)(W(convert_int)(x))
#define i16_encode(W, x) W(convert_short)(W(convert_int)(x))
#define u32_encode(W, x) W(convert_uint)(W(convert_long)(x))
#define i32_encode(W, x) W(convert_int)(x)
#define u64_encode(W, x) W(convert_ulong)(x)
#define i64_encode(W, x) W(convert_long)(x)
#define f16_encode(W, x) W(f16_narrow)(W(convert_float)(x))
#define bf16_encode(W, x) W(bf16_narrow)(W(convert_float)(x))
#define f32_encode(W, x) W(convert_float)(x)
#define f64_encode(W, x) W(convert_double)(x)

// GPUs move a vector in one instruction only if they know that it is aligned.
#if CPU_SCHEDULE || LANES == 1
#define CAN_VECTORIZE(p) true
#define LOAD_VECTOR(T, p) LOAD_LANES(p)
#if defined(POCL_DEVICE_ADDRESS_BITS) && defined(FLOAT8_DTYPES) && LANES > 1
// PoCL's vstore writes narrow elements one by one. Other programs keep it, as without it LLVM 15
// may compare float16 values one by one, which is worse.
#define STORE_VECTOR(T, v, p)                                                        \
  {                                                                                  \
    typedef WIDE(BITS(T)) __attribute__((aligned(sizeof(BITS(T))))) UnalignedVector; \
    *(global UnalignedVector*)(p) = (v);                                             \
  }
#else
#define STORE_VECTOR(T, v, p) STORE_LANES(v, p)
#endif
#else
#define CAN_VECTORIZE(p) ((size_t)(p) % (LANES * sizeof *(p)) == 0)
#define LOAD_VECTOR(T, p) (*(global const WIDE(BITS(T))*)(p))
#define STORE_VECTOR(T, v, p) (*(global WIDE(BITS(T))*)(p) = (v))
#endif

// Between dtype T and the arithmetic type S.
#define ACCESSORS_AS(T, S)                                                                     \
  INLINE S get_##T(global const BITS(T) * p) { return T##_decode(ONE, *p); }                   \
  INLINE void put_##T(global BITS(T) * p, S x) { *p = T##_encode(ONE, x); }                    \
  INLINE WIDE(S) round_##T(WIDE(S) x) {                                                        \
    return WIDE(convert_##S)(T##_decode(WIDE, T##_encode(WIDE, x)));                           \
  }                                                                                            \
  INLINE WIDE(S) load_##T(global const BITS(T) * p) {                                          \
    return WIDE(convert_##S)(T##_decode(WIDE, LOAD_VECTOR(T, p)));                             \
  }                                                                                            \
  INLINE void store_##T(global BITS(T) * p, WIDE(S) x) {                                       \
    STORE_VECTOR(T, T##_encode(WIDE, x), p);                                                   \
  }                                                                                            \
  COLD WIDE(S) read_lanes_##T(global const BITS(T) * p, long stride, long count) {             \
    WIDE(BITS(T)) bits;                                                                        \
    UNROLL for (int i = 0; i < LANES; ++i) {                                                   \
      LANE(BITS(T), bits, i) = *p;                                                             \
      p += i + 1 < count ? stride : 0;                                                         \
    }                                                                                          \
    return WIDE(convert_##S)(T##_decode(WIDE, bits));                                          \
  }                                                                                            \
  INLINE WIDE(S) read_##T(global const BITS(T) * p, long stride, long count) {                 \
    if (LANES == 1 || (stride == 1 && count >= LANES && CAN_VECTORIZE(p))) return load_##T(p); \
    return stride == 0 ? (WIDE(S))get_##T(p) : read_lanes_##T(p, stride, count);               \
  }                                                                                            \
  COLD void write_lanes_##T(global BITS(T) * p, long stride, long count, WIDE(S) x) {          \
    WIDE(BITS(T)) bits = T##_encode(WIDE, x);                                                  \
    if (CPU_SCHEDULE && stride == -1 && count >= LANES) {                                      \
      STORE_LANES(LANES_REVERSED(bits), p + 1 - LANES);                                        \
      return;                                                                                  \
    }                                                                                          \
    UP_TO(i, 0, count, LANES) {                                                                \
      p[i * stride] = LANE(BITS(T), bits, i);                                                  \
    }                                                                                          \
  }                                                                                            \
  INLINE void write_##T(global BITS(T) * p, long stride, long count, WIDE(S) x) {              \
    if (stride == 1 && count >= LANES && CAN_VECTORIZE(p)) {                                   \
      store_##T(p, x);                                                                         \
    } else {                                                                                   \
      write_lanes_##T(p, stride, count, x);                                                    \
    }                                                                                          \
  }                                                                                            \
  INLINE WIDE(S) gather_##T(global const BITS(T) * p, ints offsets) {                          \
    WIDE(BITS(T)) bits;                                                                        \
    UNROLL for (int i = 0; i < LANES; ++i) LANE(BITS(T), bits, i) = p[LANE(int, offsets, i)];  \
    return WIDE(convert_##S)(T##_decode(WIDE, bits));                                          \
  }                                                                                            \
  COLD void scatter_##T(global BITS(T) * p, ints offsets, int count, WIDE(S) x) {              \
    WIDE(BITS(T)) bits = T##_encode(WIDE, x);                                                  \
    UP_TO(i, 0, count, LANES) {                                                                \
      p[LANE(int, offsets, i)] = LANE(BITS(T), bits, i);                                       \
    }                                                                                          \
  }
#define ACCESSORS_AS_(T, S) ACCESSORS_AS(T, S)
#define ACCESSORS(T) ACCESSORS_AS_(T, SCALAR)
#if COMPLEX
#include "common/complex_types.cl"
#else
DTYPES(ACCESSORS)
#endif

// One element.
#define GET(T, p) JOIN(get_, T)(p)
#define PUT(T, p, x) JOIN(put_, T)(p, x)
// A whole contiguous vector, where CAN_VECTORIZE(p).
#define LOAD(T, p) JOIN(load_, T)(p)
#define STORE(T, p, x) JOIN(store_, T)(p, x)
// The first `count` lanes, `stride` apart. READ repeats the last of them in the other lanes.
#define READ(T, p, stride, count) JOIN(read_, T)(p, stride, count)
#define WRITE(T, p, stride, count, x) JOIN(write_, T)(p, stride, count, x)
// Lanes at any offsets.
#define GATHER(T, p, offsets) JOIN(gather_, T)(p, offsets)
#define SCATTER(T, p, offsets, count, x) JOIN(scatter_, T)(p, offsets, count, x)
// What a value becomes when it is stored as T.
#define ROUND(T, x) JOIN(round_, T)(x)
#define round_exact(x) (x)
// A vector of stored bits as a vec.
#define DECODE(T, bits) TO_VEC(JOIN(T, _decode)(WIDE, bits))

// READ and WRITE for indices, which stay integers whatever the arithmetic type.
COLD longs read_indices(global const long* from, long stride, int count) {
  longs index;
  COLD_LOOP for (int i = 0; i < LANES; ++i) LANE(long, index, i) = from[min(i, count - 1) * stride];
  return index;
}

INLINE void write_indices(global long* to, long stride, int count, longs values) {
  if (CPU_SCHEDULE && stride == 1 && count >= LANES) {
    STORE_LANES(values, to);
    return;
  }
  UP_TO(i, 0, count, LANES) to[i * stride] = LANE(long, values, i);
}
