// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), a block per lane.
#include "common/types.cl"

typedef WIDE(uint) words;

typedef struct {
  ulong seed, offset;
} Philox;

// Defines a function, and the type of its result, for the width that W gives to a type's name. Each
// operator call has its own offset, and numbers its blocks from zero.
#define PHILOX(name, Result, W)                                                                \
  typedef struct {                                                                             \
    W(uint) word[4];                                                                           \
  } Result;                                                                                    \
  INLINE Result name(Philox state, W(long) number) {                                           \
    W(uint) a = W(convert_uint)(number), b = W(convert_uint)(number >> 32);                    \
    W(uint) c = (uint)state.offset, d = (uint)(state.offset >> 32);                            \
    uint low = state.seed, high = state.seed >> 32;                                            \
    UNROLL for (int round = 0; round < 10; ++round) {                                          \
      W(ulong) p = W(convert_ulong)(a) * 0xD2511F53ul, q = W(convert_ulong)(c) * 0xCD9E8D57ul; \
      a = W(convert_uint)(q >> 32) ^ b ^ low;                                                  \
      b = W(convert_uint)(q);                                                                  \
      c = W(convert_uint)(p >> 32) ^ d ^ high;                                                 \
      d = W(convert_uint)(p);                                                                  \
      low += 0x9E3779B9u;                                                                      \
      high += 0xBB67AE85u;                                                                     \
    }                                                                                          \
    Result block = {{a, b, c, d}};                                                             \
    return block;                                                                              \
  }
PHILOX(philox, Block, WIDE)

// In [0, 1).
INLINE WIDE(float) unit_float(words bits) {
  return WIDE(convert_float)(WIDE(as_int)(bits >> 8)) * 0x1p-24f;
}
