// A work-item reduces one part for one output, or for a run of neighbouring ones.
//
// The host defines:
//   WIDEST_RUN   the most outputs in a run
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
    a = single(READ(T0, t.x0 + at.of[0], stride.of[0], count),
               INPUTS > 1 ? READ(T1, t.x1 + at.of[1], stride.of[1], count) : (vec)0,
               INPUTS > 2 ? READ(T2, t.x2 + at.of[2], stride.of[2], count) : (vec)0,
               INPUTS > 3 ? READ(T3, t.x3 + at.of[3], stride.of[3], count) : (vec)0, t.p,
               at.of[TAG] + WIDE(convert_long)(IOTA) * stride.of[TAG]);
  }
  if (count < LANES) a = only_where(BELOW(count), a);
  return a;
}

// PoCL would compile this three times if it were in the kernel.
NOINLINE void reduce_part(uint part, ReducePlan plan, Tensors t) {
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

ENTRY reduce(ReducePlan plan, IN(T0, x0), IN(T1, x1), IN(T2, x2), IN(T3, x3), OUT(OUT0, out0),
             OUT(OUT1, out1), OUT(MATH, partials), OUT(i64, partial_indices), scalar p) {
  Tensors t = {x0, x1, x2, x3, out0, out1, partials, partial_indices, p};
  reduce_part(get_global_id(0), plan, t);
}
