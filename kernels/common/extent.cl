// Division by an Extent.
#include "common/types.cl"

// Returns `*index` modulo the size, and leaves the quotient there. The index is below 2^31.
INLINE uint peel(uint* index, Extent extent) {
  uint quotient = (mul_hi(*index, extent.magic) + *index) >> extent.shift;
  uint remainder = *index - quotient * extent.size;
  *index = quotient;
  return remainder;
}

// Of numbers that are not negative. No GPU divides 64 bits quickly, so it does that only if it
// must.
INLINE long wide_quotient(long a, uint b) { return a >> 32 ? a / b : (uint)a / b; }

// The same as peel() for each lane.
INLINE WIDE(uint) peel_each(WIDE(uint) * index, Extent extent) {
  WIDE(uint) quotient = (mul_hi(*index, (WIDE(uint))extent.magic) + *index) >> extent.shift;
  WIDE(uint) remainder = *index - quotient * extent.size;
  *index = quotient;
  return remainder;
}
