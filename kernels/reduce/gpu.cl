// A team of work-items reduces one part for one output, or for a vector of neighbouring ones.
// Work-items that are neighbours in a group read neighbouring vectors either way.
#include "reduce/access.cl"

ENTRY reduce(PARAMETERS) {
  local Accumulator shared[GROUP];
  Tensors t = TENSORS;
  uint id = get_local_id(0), teams = GROUP / plan.team, part = GROUP_ID;
  uint member = plan.across ? id / teams : id % plan.team, apart = plan.across ? teams : 1;
  uint own = peel(&part, plan.tiles) * teams + (plan.across ? id % teams : id / plan.team);
  bool busy = own < plan.kept.slots;
  Slot kept = find_slot(&plan.kept, busy ? own : 0);
  uint begin = part * plan.slots_per_part;
  uint end = busy ? min(begin + plan.slots_per_part, plan.reduced.slots) : 0;
  Offsets stride = plan.lane_stride;

  Accumulator total = identity();
  for (uint slot = begin + member; slot < end; slot += plan.team) {
    Slot run = find_slot(&plan.reduced, slot);
    int count = plan.across ? kept.count : run.count;
    total = combine(total, fetch(&plan, t, within(kept, run), stride, count));
  }

  EACH_HALF(step, plan.team) {
    if (member >= step && member < 2 * step) shared[id] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member < step) total = combine(total, shared[id + step * apart]);
  }
  if (busy && member == 0) {
    if (!plan.across) total = combine_lanes(total);
    deliver(&plan, t, kept, 0, part, total);
  }
}
