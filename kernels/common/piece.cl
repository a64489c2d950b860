// A piece is the neighbouring elements of dtype T that a work-item loads in one instruction. It
// stays raw bits until it is used: a conversion or a branch after each load would make a GPU wait
// for the loads one at a time. The host checks the alignment; see launch/pieces.h.
//
// The host defines:
//   PIECE         the elements in a piece
//   PIECE_WORDS   the type of that size: uint, uint2 or uint4
#include "common/types.cl"

#if PIECE == 1
typedef BITS(T) Piece;
#else
typedef PIECE_WORDS Piece;
#endif

INLINE Piece load_piece(global const BITS(T) * p) { return *(global const Piece*)p; }

// A load past the end is clamped, and its piece replaced: a zero factor would make NaN of infinity.
INLINE Piece zero_unless(bool wanted, Piece piece) { return wanted ? piece : (Piece)0; }

// Puts a piece's numbers in the array `to`.
#define ELEMENTS_OF(piece) JOIN(as_, JOIN(BITS(T), PIECE))(piece)
#define UNPACK_FOUR(to, at, bits)                                                       \
  {                                                                                     \
    vec four = DECODE(T, bits);                                                         \
    to[at] = four.s0, to[at + 1] = four.s1, to[at + 2] = four.s2, to[at + 3] = four.s3; \
  }
#if PIECE == 1
#define UNPACK(to, piece) to[0] = JOIN(T, _decode)(ONE, piece)
#elif PIECE == 2
#define UNPACK(to, piece)                               \
  to[0] = JOIN(T, _decode)(ONE, ELEMENTS_OF(piece).s0), \
  to[1] = JOIN(T, _decode)(ONE, ELEMENTS_OF(piece).s1)
#elif PIECE == 4
#define UNPACK(to, piece) UNPACK_FOUR(to, 0, ELEMENTS_OF(piece))
#else
#define UNPACK(to, piece) \
  UNPACK_FOUR(to, 0, ELEMENTS_OF(piece).lo) UNPACK_FOUR(to, 4, ELEMENTS_OF(piece).hi)
#endif
