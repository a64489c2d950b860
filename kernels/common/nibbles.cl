// Words of eight 4-bit levels.
#include "common/types.cl"

// A word's even levels, each in a byte, which converts in one instruction. The mask, 0x0f0f0f0f, is
// an argument of the kernel: a compiler that knew it would extract each level by itself.
INLINE float4 even_levels(uint word, uint low_halves) {
  return convert_float4(as_uchar4(word & low_halves));
}
