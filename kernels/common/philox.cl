// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), a block per lane.
#include "common/types.cl"

typedef WIDE(uint) words;

typedef struct {
  words word[4];
} Block;

// Each operator call has its own offset, and numbers its blocks from zero.
INLINE Block philox(Philox state, longs number) {
  words a = WIDE(convert_uint)(number), b = WIDE(convert_uint)(number >> 32);
  words c = (uint)state.offset, d = (uint)(state.offset >> 32);
  uint low = state.seed, high = state.seed >> 32;
  UNROLL for (int round = 0; round < 10; ++round) {
    WIDE(ulong)
    p = WIDE(convert_ulong)(a) * 0xD2511F53ul, q = WIDE(convert_ulong)(c) * 0xCD9E8D57ul;
    a = WIDE(convert_uint)(q >> 32) ^ b ^ low;
    b = WIDE(convert_uint)(q);
    c = WIDE(convert_uint)(p >> 32) ^ d ^ high;
    d = WIDE(convert_uint)(p);
    low += 0x9E3779B9u;
    high += 0xBB67AE85u;
  }
  Block block;
  block.word[0] = a, block.word[1] = b, block.word[2] = c, block.word[3] = d;
  return block;
}

// In [0, 1).
INLINE WIDE(float) unit_float(words bits) {
  return WIDE(convert_float)(WIDE(as_int)(bits >> 8)) * 0x1p-24f;
}
