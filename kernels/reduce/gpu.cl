// A team of work-items reduces one part for one output, or for a vector of neighbouring ones.
// Work-items that are neighbours in a group read neighbouring memory either way. In each turn a
// member finds four slots, and issues all of their loads together.
//
// The host defines:
//   OFFSET                   int, or long if an input needs it
//   USE0, USE1, USE2, USE3   how each input varies: one of the three below
#include "reduce/access.cl"

enum {
  FIXED,   // It is the same throughout the reduction, or is absent.
  SHARED,  // It is the same in every lane.
  VARIED,
};

INLINE bool is_across(const ReducePlan* plan) { return !STAGED && plan->across; }

typedef WIDE(OFFSET) offsets;
#define TO_OFFSETS(v) WIDE(JOIN(convert_, OFFSET))(v)

// The four slots of a turn, one in each lane.
typedef struct {
  offsets of[5];
  offsets left;  // the elements from each on, in the innermost dimension; 0 past the part's end
} Turn;

INLINE Turn find_turn(const ReduceSide* side, uint4 slots, uint end) {
  uint4 rest = min(slots, (uint4)(end - 1));
  offsets start = TO_OFFSETS(rank_of(side) > 1 ? peel_each(&rest, side->extent[0]) : rest);
  start *= (OFFSET)pace_of(side);
  Turn turn;
  turn.left = TO_OFFSETS(slots < end) ? (OFFSET)side->length - start : (offsets)0;
  UNROLL for (int i = 0; i < 5; ++i) turn.of[i] = start * (OFFSET)side->stride[0].of[i];
  UP_TO(d, 1, rank_of(side), MOST_DIMS) {
    offsets steps = TO_OFFSETS(peel_each(&rest, side->extent[d]));
    UNROLL for (int i = 0; i < 5; ++i) turn.of[i] += steps * (OFFSET)side->stride[d].of[i];
  }
  return turn;
}

// A turn's loads for the VARIED inputs, in WHOLE vectors or BY_LANE, or those for the SHARED ones.
enum { WHOLE, BY_LANE, BROADCAST };

// The inputs differ in dtype, so each has functions of its own. open() moves an input to the kept
// slot, and returns its value if that is FIXED. Input 0 may be staged, in `row`.
#define INPUT_FUNCTIONS(i)                                                       \
  typedef WIDE(BITS(T##i)) Bits##i;                                              \
  INLINE vec open##i(Tensors* t, Slot kept, OFFSET stride) {                     \
    vec fixed = i < INPUTS && USE##i == FIXED                                    \
                    ? READ(T##i, t->x##i + kept.at.of[i], stride, kept.count)    \
                    : (vec)0;                                                    \
    if (!STAGED) t->x##i += kept.at.of[i];                                       \
    return fixed;                                                                \
  }                                                                              \
  INLINE void load##i(Bits##i* bits, int how, global const BITS(T##i) * x,       \
                      local const BITS(T0) * row, OFFSET first, offsets steps) { \
    if (USE##i == SHARED && how == BROADCAST) *bits = (Bits##i)x[first];         \
    if (USE##i == VARIED && how == WHOLE) *bits = LOAD_VECTOR(T##i, x + first);  \
    if (USE##i != VARIED || how != BY_LANE) return;                              \
    offsets at = first + steps;                                                  \
    EACH(j, LANES) {                                                             \
      OFFSET place = LANE(OFFSET, at, j);                                        \
      LANE(BITS(T##i), *bits, j) = STAGED && i == 0 ? row[place] : x[place];     \
    }                                                                            \
  }
INPUT_FUNCTIONS(0)
INPUT_FUNCTIONS(1)
INPUT_FUNCTIONS(2)
INPUT_FUNCTIONS(3)

// What a turn has loaded for its four slots, as raw bits.
typedef struct {
  Bits0 x0[4];
  Bits1 x1[4];
  Bits2 x2[4];
  Bits3 x3[4];
} Loaded;

// Lanes past an end repeat an element, since a branch would make each load wait for the last.
INLINE void load_turn(Loaded* to, int how, Tensors t, local const BITS(T0) * row, Turn turn,
                      const offsets* steps, const offsets* inside) {
  EACH(k, 4) {
    load0(&to->x0[k], how, t.x0, row, LANE(OFFSET, turn.of[0], k), steps[0] & inside[k]);
    load1(&to->x1[k], how, t.x1, row, LANE(OFFSET, turn.of[1], k), steps[1] & inside[k]);
    load2(&to->x2[k], how, t.x2, row, LANE(OFFSET, turn.of[2], k), steps[2] & inside[k]);
    load3(&to->x3[k], how, t.x3, row, LANE(OFFSET, turn.of[3], k), steps[3] & inside[k]);
  }
}

INLINE Accumulator reduce_inputs(const ReducePlan* plan, Tensors t, local const BITS(T0) * row,
                                 Slot kept, uint first, uint end) {
  const int64_t* strides = plan->lane_stride.of;
  open0(&t, kept, strides[0]);  // which is always VARIED
  const vec fixed1 = open1(&t, kept, strides[1]), fixed2 = open2(&t, kept, strides[2]),
            fixed3 = open3(&t, kept, strides[3]);
  offsets lanes = TO_OFFSETS(counting(0, is_across(plan) ? kept.count : LANES));
  offsets ahead = is_across(plan) ? (offsets)0 : lanes * (OFFSET)plan->reduced.apart;
  offsets steps[5];  // from a vector's first lane to each
  EACH(i, 5) steps[i] = lanes * (OFFSET)strides[i];
  Accumulator total = identity();
  for (uint slot = first; slot < end; slot = STAGED ? end : slot + 4 * plan->team) {
    Turn turn = find_turn(&plan->reduced, slot + as_uint4(IOTA) * plan->team, end);
    offsets inside[4];
    EACH(k, 4) inside[k] = ahead < LANE(OFFSET, turn.left, k);
    Loaded bits;
    if (!STAGED && plan->whole) {
      load_turn(&bits, WHOLE, t, row, turn, steps, inside);
    } else {
      load_turn(&bits, BY_LANE, t, row, turn, steps, inside);
    }
    load_turn(&bits, BROADCAST, t, row, turn, steps, inside);
    Accumulator next[4];
    mask counts[4];
    EACH(k, 4) {
      offsets index = LANE(OFFSET, turn.of[TAG], k) + steps[TAG];
      next[k] =
          single(DECODE(T0, bits.x0[k]), USE1 == FIXED ? fixed1 : DECODE(T1, bits.x1[k]),
                 USE2 == FIXED ? fixed2 : DECODE(T2, bits.x2[k]),
                 USE3 == FIXED ? fixed3 : DECODE(T3, bits.x3[k]), t.p, WIDE(convert_long)(index));
      counts[k] = TO_MASK(inside[k]);
    }
    total = absorb(total, next, counts);
  }
  return total;
}

INLINE Accumulator reduce_partials(const ReducePlan* plan, Tensors t, Slot kept, uint first,
                                   uint end) {
  Accumulator total = identity();
  for (uint slot = first; slot < end; slot += plan->team) {
    long part = (long)slot * plan->reduced.run, at = kept.at.of[0] + part * plan->outputs;
    int count = is_across(plan) ? kept.count : min(plan->reduced.length - part, (long)LANES);
    Accumulator next = read_partials(plan, t, at, plan->lane_stride.of[0], count);
    total = combine(total, only_where(BELOW(count), next));
  }
  return total;
}

// Each row gets 17 places for each member of its team, which keeps the teams on different banks.
TOGETHER void stage_rows(const ReducePlan* plan, global const BITS(T0) * from,
                         local BITS(T0) * stage, uint first_row, uint teams) {
  uint length = plan->reduced.length, block = min(plan->kept.slots - first_row, teams) * length;
  from += (long)first_row * length;
  uint4 flat[4];
  WIDE(BITS(T0)) bits[4];
  UNROLL for (int k = 0; k < 4; ++k) {
    flat[k] = min(as_uint4(IOTA + 4 * k) * GROUP + (uint)get_local_id(0), (uint4)(block - 1));
    UNROLL for (int j = 0; j < 4; ++j) LANE(BITS(T0), bits[k], j) = from[LANE(uint, flat[k], j)];
  }
  UNROLL for (int k = 0; k < 4; ++k) {
    uint4 to = flat[k] + (flat[k] * plan->magic >> 20) * (17 * plan->team - length);
    UNROLL for (int j = 0; j < 4; ++j) stage[LANE(uint, to, j)] = LANE(BITS(T0), bits[k], j);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

ENTRY reduce(ReducePlan plan, IN(T0, x0), IN(T1, x1), IN(T2, x2), IN(T3, x3), OUT(OUT0, out0),
             OUT(OUT1, out1), OUT(MATH, partials), OUT(i64, partial_indices), scalar p) {
  local Accumulator shared[GROUP];
  local BITS(T0) stage[STAGED ? 17 * GROUP : 1];
  Tensors t = {x0, x1, x2, x3, out0, out1, partials, partial_indices, p};
  uint id = get_local_id(0), bits = 31 - clz(plan.team), teams = GROUP >> bits, part = GROUP_ID;
  uint member = is_across(&plan) ? id >> (31 - clz(teams)) : id & (plan.team - 1);
  uint team = is_across(&plan) ? id & (teams - 1) : id >> bits,
       apart = is_across(&plan) ? teams : 1;
  uint first_own = peel(&part, plan.tiles) * teams;
  bool busy = first_own + team < plan.kept.slots;
  Slot kept = find_slot(&plan.kept, busy ? first_own + team : 0);
  if (STAGED) kept.count = 1;
  uint begin = part * plan.slots_per_part;
  uint end = busy ? min(begin + plan.slots_per_part, plan.reduced.slots) : 0;
#if STAGED
  stage_rows(&plan, t.x0, stage, first_own, teams);
#endif

  Accumulator total;
  if (!STAGED && plan.read_at >= 0) {
    total = reduce_partials(&plan, t, kept, begin + member, end);
  } else {
    total = reduce_inputs(&plan, t, stage + STAGED * 17 * (id - member), kept, begin + member, end);
  }

  EACH_HALF(step, plan.team) {
    if (member >= step && member < 2 * step) shared[id] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member < step) total = combine(total, shared[id + step * apart]);
  }
  if (busy && member == 0) {
    if (!is_across(&plan)) total = combine_lanes(total);
    deliver(&plan, t, kept, 0, part, total);
  }
}
