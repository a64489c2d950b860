// What every recipe builds on. A recipe is the code for one family of matrix instructions (tensor
// cores), or for none. A wave (a warp, wavefront or sub-group) of work-items, its lanes, multiplies
// a `left` fragment by a `right` one into a unit of sums, 16 rows high. A lane holds LANE_COLUMNS
// of the unit's columns, and of each LANE_RUNS runs of four consecutive rows.
//
// The host puts one recipe's file first in a program. That file has:
//   Sums, RUNS_TOGETHER     a vector of a lane's sums, and how many runs it holds
//   run_row, lane_column    where in the unit those lie
//   Left, load_left, Right, load_right, multiply_unit
// One for matrix instructions also has:
//   right_from              turns a unit of sums, rounded to T, into a right fragment
//   SHARERS, swap           the lanes that hold one column differ in the bits of SHARERS
//
// The host defines:
//   RECIPE_name          only for the recipe in use
//   EMULATED             whether emulation.cl stands in for the instruction
//   WAVE                 the lanes of a wave
//   STEP, UNIT_COLUMNS   the depth of a fragment, and the width of a unit
//   CHUNK, PAD           the layout of local memory, as below
//   ROW_WAVES            the rows that a work-group's waves form
#include "common/types.cl"

// Local memory holds an operand as [k / CHUNK][outer][CHUNK], where `outer` is a row of the left
// operand or a column of the right one. A CHUNK of 1 holds numbers, and a larger one T's bits.
#if CHUNK == 1
typedef scalar staged;
#else
typedef ushort staged;
#endif

// A gap after so many rows, and PAD more after each chunk's, spread stores over the banks.
#define WITH_GAPS(outer) ((outer) + (CHUNK < 4 ? 0 : (outer) / (CHUNK == 4 ? 16 : 8)))
#define PITCH(outers) ((WITH_GAPS(outers) + 7) / 8 * 8 + PAD)
#define STAGED_SIZE(outers, depth) ((depth) / CHUNK * PITCH(outers) * CHUNK)

// Places add up, as long as one of the two is at the start of a unit.
INLINE uint staged_at(uint outers, uint outer, uint k) {
  return (k / CHUNK * PITCH(outers) + WITH_GAPS(outer)) * CHUNK + k % CHUNK;
}
#define STAGED(type, tile, outers, outer, k) \
  (*(local const type*)((tile) + staged_at(outers, outer, k)))

// Such memory is declared in lines, which align it for any load or store: LINES(size) for `size`
// staged elements.
typedef WIDE(ulong) Line;
#define LINES(size) (((size) * sizeof(staged) + 31) / 32)

// A work-item's place: its lane, and its wave's row and column. Waves take turns at the units.
typedef struct {
  local float* shared;  // for emulation
  uint lane, row, column, unused;
} Wave;
enum { COLUMN_WAVES = GROUP / WAVE / ROW_WAVES, EMULATION_SIZE = EMULATED ? 2 * GROUP : 1 };

#define OF_HALF_TYPE(f16, bf16) JOIN(pick_, T)(f16, bf16)
#define pick_f16(f16, bf16) f16
#define pick_bf16(f16, bf16) bf16
#define pick_f32(f16, bf16) bf16  // see PLANES in gemm/operands.cl

#if CHUNK > 1
// Adding half a last place rounds to nearest, in half the instructions of ties to even.
INLINE uint2 bf16_pack(vec x) {
  ushort8 halves = as_ushort8(fma(as_float4(as_uint4(x) & 0xff800000u), (vec)0x1p-8f, x));
  return (uint2)(as_uint(halves.s13), as_uint(halves.s57));
}
INLINE uint2 f16_pack(vec x) { return as_uint2(f16_narrow4(x)); }
#define pack OF_HALF_TYPE(f16_pack, bf16_pack)
#endif

#if EMULATED
#include "matrix/emulation.cl"
#else
#define EACH_UNIT EACH
#define COLLECTIVE INLINE
#endif
