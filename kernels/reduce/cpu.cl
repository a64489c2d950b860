// A work-item reduces one part for one output, or for a run of up to WIDEST_RUN neighbouring ones.
#include "common/apart.cl"
#include "reduce/access.cl"

// Where a reduced slot lies for one kept slot, with the index as its tag.
INLINE Offsets within(Slot kept, Slot reduced) {
  kept.at.of[TAG] = 0;
  return moved(kept.at, reduced.at, 1);
}

// A vector of elements as accumulators; the lanes from `count` on hold the identity.
INLINE Accumulator fetch(const ReducePlan* plan, Tensors t, Offsets at, Offsets stride, int count) {
  Accumulator a;
  if (plan->read_at >= 0) {
    a = read_partials(plan, t, at.of[0], stride.of[0], count);
  } else {
#define INPUT(i) (i < INPUTS ? READ(T##i, t.x##i + at.of[i], stride.of[i], count) : (vec)0)
    a = single(INPUT(0), INPUT(1), INPUT(2), INPUT(3), t.p,
               at.of[TAG] + WIDE(convert_long)(IOTA) * stride.of[TAG]);
  }
  if (count < LANES) a = only_where(BELOW(count), a);
  return a;
}

#define REDUCE_ARGUMENTS                                                                \
  plan, BOTH(x0), BOTH(x1), BOTH(x2), BOTH(x3), BOTH(out0), BOTH(out1), BOTH(partials), \
      BOTH(partial_indices), p
ENTRY_APART(reduce, PARAMETERS, REDUCE_ARGUMENTS) {
  Tensors t = TENSORS;
  uint part = ITEM;
  Slot kept = find_slot(&plan.kept, peel(&part, plan.tiles));
  uint begin = part * plan.slots_per_part;
  uint end = min(begin + plan.slots_per_part, plan.reduced.slots);
  Offsets stride = plan.lane_stride;
  Accumulator totals[WIDEST_RUN / LANES];
  if (plan.across) {
    for (int i = 0; i < kept.count; i += LANES) totals[i / LANES] = identity();
    for (uint slot = begin; slot < end; ++slot) {
      Offsets at = within(kept, find_slot(&plan.reduced, slot));
      for (int i = 0; i < kept.count; i += LANES) {
        Accumulator next = fetch(&plan, t, moved(at, stride, i), stride, kept.count - i);
        totals[i / LANES] = combine(totals[i / LANES], next);
      }
    }
  } else {
    Accumulator total = identity();
    for (uint slot = begin; slot < end; ++slot) {
      Slot run = find_slot(&plan.reduced, slot);
      Offsets at = within(kept, run);
      int i = 0;
      if (INPUTS == 1 && plan.read_at < 0 && stride.of[0] == 1) {
        for (; i + LANES <= run.count; i += LANES) {
          longs index = at.of[TAG] + (i + WIDE(convert_long)(IOTA)) * stride.of[TAG];
          total = combine(total, single(LOAD(T0, t.x0 + at.of[0] + i), 0, 0, 0, t.p, index));
        }
      }
      for (; i < run.count; i += LANES) {
        total = combine(total, fetch(&plan, t, moved(at, stride, i), stride, run.count - i));
      }
    }
    totals[0] = combine_lanes(total);
  }
  for (int i = 0; i < kept.count; i += LANES) deliver(&plan, t, kept, i, part, totals[i / LANES]);
}
