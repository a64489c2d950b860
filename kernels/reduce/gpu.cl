// A team of work-items reduces one part for one output, or for a vector of neighbouring ones.
// Work-items that are neighbours in a group read neighbouring memory either way. In each turn a
// member finds four slots, with OFFSET arithmetic, and issues all of their loads together.
//
// With STAGED, the group first copies its short rows to local memory as one block.
#include "reduce/access.cl"

// How the host describes each input, as USE0 to USE3.
#define FIXED 0   // It is the same throughout the reduction, or is absent.
#define SHARED 1  // It is the same in every lane.
#define VARIED 2

#define ACROSS(plan) (!STAGED && (plan)->across)

typedef WIDE(OFFSET) offsets;
#define TO_OFFSETS(v) WIDE(JOIN(convert_, OFFSET))(v)
#define EACH_INPUT(X) X(0) X(1) X(2) X(3)

// The four slots of a turn, one in each lane.
typedef struct {
  offsets of[5];
  offsets left;  // the elements from each on, in the innermost dimension; 0 past the part's end
} Turn;

INLINE Turn find_turn(const ReduceSide* side, uint4 slots, uint end) {
  uint4 rest = min(slots, (uint4)(end - 1));
  offsets start = TO_OFFSETS(RANK(side) > 1 ? peel_each(&rest, side->extent[0]) : rest);
  start *= (OFFSET)pace_of(side);
  Turn turn;
  turn.left = TO_OFFSETS(slots < end) ? (OFFSET)side->length - start : (offsets)0;
  UNROLL for (int i = 0; i < 5; ++i) turn.of[i] = start * (OFFSET)side->stride[0].of[i];
  UP_TO(d, 1, RANK(side), MOST_DIMS) {
    offsets steps = TO_OFFSETS(peel_each(&rest, side->extent[d]));
    UNROLL for (int i = 0; i < 5; ++i) turn.of[i] += steps * (OFFSET)side->stride[d].of[i];
  }
  return turn;
}

// Adds a turn's elements to the total, in the lanes that count.
INLINE Accumulator absorb(Accumulator total, const Accumulator* next, const mask* counts) {
#ifdef KIND_MOMENTS
  // Deviations from the mean so far are small enough to square, so a turn divides only once.
  vec count = total.field[2], centre = count > 0 ? total.field[0] : next[0].field[0];
  vec sum = 0, squares = 0;
  UNROLL for (int k = 0; k < 4; ++k) {
    vec deviation = counts[k] ? next[k].field[0] - centre : (vec)0;
    sum += deviation, squares += deviation * deviation;
    count += truth(counts[k]);
  }
  vec shift = sum / larger(count, (vec)1);
  total.field[0] = count > 0 ? centre + shift : (vec)0;
  total.field[1] += isinf(squares) ? squares : squares - sum * shift;
  total.field[2] = count;
#else
  UNROLL for (int k = 0; k < 4; ++k) total = combine(total, only_where(counts[k], next[k]));
#endif
  return total;
}

#define OPEN_INPUT(i)                                                                  \
  const OFFSET stride##i = plan->lane_stride.of[i];                                    \
  const vec fixed##i = i < INPUTS && USE##i == FIXED                                   \
                           ? READ(T##i, t.x##i + kept.at.of[i], stride##i, kept.count) \
                           : (vec)0;                                                   \
  if (!STAGED) t.x##i += kept.at.of[i];
#define DECLARE_BITS(i) WIDE(BITS(T##i)) bits##i[4];
#define AT(i) LANE(OFFSET, turn.of[i], k)
#define LOAD_WHOLE(i) \
  if (USE##i == VARIED) bits##i[k] = LOAD_VECTOR(T##i, t.x##i + AT(i));
#define LOAD_APART(i)                                                                  \
  if (USE##i == VARIED) {                                                              \
    offsets at = AT(i) + (lanes * stride##i & inside[k]);                              \
    UNROLL for (int j = 0; j < LANES; ++j) {                                           \
      OFFSET place = LANE(OFFSET, at, j);                                              \
      LANE(BITS(T##i), bits##i[k], j) = STAGED && i == 0 ? row[place] : t.x##i[place]; \
    }                                                                                  \
  }
#define LOAD_SHARED(i) \
  if (USE##i == SHARED) bits##i[k] = (WIDE(BITS(T##i)))t.x##i[AT(i)];
#define VALUE(i) (USE##i == FIXED ? fixed##i : TO_VEC(JOIN(T##i, _decode)(WIDE, bits##i[k])))

// Lanes past an end repeat an element, since a branch would make each load wait for the last.
INLINE Accumulator reduce_inputs(const ReducePlan* plan, Tensors t, local const BITS(T0) * row,
                                 Slot kept, uint first, uint end) {
  EACH_INPUT(OPEN_INPUT)
  offsets lanes = TO_OFFSETS(counting(0, ACROSS(plan) ? kept.count : LANES));
  offsets ahead = ACROSS(plan) ? (offsets)0 : lanes * (OFFSET)plan->reduced.apart;
  Accumulator total = identity();
  for (uint slot = first; slot < end; slot = STAGED ? end : slot + 4 * plan->team) {
    Turn turn = find_turn(&plan->reduced, slot + as_uint4(IOTA) * plan->team, end);
    offsets inside[4];
    UNROLL for (int k = 0; k < 4; ++k) inside[k] = ahead < LANE(OFFSET, turn.left, k);
    EACH_INPUT(DECLARE_BITS)
    if (!STAGED && plan->whole) {
      UNROLL for (int k = 0; k < 4; ++k) { EACH_INPUT(LOAD_WHOLE) }
    } else {
      UNROLL for (int k = 0; k < 4; ++k) { EACH_INPUT(LOAD_APART) }
    }
    UNROLL for (int k = 0; k < 4; ++k){EACH_INPUT(LOAD_SHARED)} Accumulator next[4];
    mask counts[4];
    UNROLL for (int k = 0; k < 4; ++k) {
      longs index = WIDE(convert_long)(AT(TAG) + lanes * (OFFSET)plan->lane_stride.of[TAG]);
      next[k] = single(VALUE(0), VALUE(1), VALUE(2), VALUE(3), t.p, index);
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
    int count = ACROSS(plan) ? kept.count : min(plan->reduced.length - part, (long)LANES);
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

ENTRY reduce(PARAMETERS) {
  local Accumulator shared[GROUP];
  local BITS(T0) stage[STAGED ? 17 * GROUP : 1];
  Tensors t = TENSORS;
  uint id = get_local_id(0), bits = 31 - clz(plan.team), teams = GROUP >> bits, part = GROUP_ID;
  uint member = ACROSS(&plan) ? id >> (31 - clz(teams)) : id & (plan.team - 1);
  uint team = ACROSS(&plan) ? id & (teams - 1) : id >> bits, apart = ACROSS(&plan) ? teams : 1;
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
    if (!ACROSS(&plan)) total = combine_lanes(total);
    deliver(&plan, t, kept, 0, part, total);
  }
}
