// What the operators count on a driver for, in one kernel: a struct and a null buffer as arguments,
// a global offset, local memory, barriers, a work-group's totals, and copies of structs.
//
// A work-item loads another's element and gets its own back from that one. It adds its position
// modulo `period`, and several terms that are zero if all is well.
#include "common/extent.cl"
#include "common/team.cl"

typedef struct {
  scalar value, unused;
} Pair;

INLINE Pair pair_of(scalar value) {
  Pair pair = {value, 0};
  return pair;
}

ENTRY exchange(Extent period, OUT(T, out), IN(T, x), IN(T, absent)) {
  local scalar team_scratch[GROUP];
  Team team = team_of(GROUP, team_scratch);
  local scalar loaded[GROUP];
  uint id = get_local_id(0), other = GROUP - 1 - id, position = get_global_id(0);
  loaded[id] = GET(T, x + GROUP_ID * GROUP + other);
  barrier(CLK_LOCAL_MEM_FENCE);
  scalar own = loaded[other];
  scalar errors = fabs(team_sum(team, id + 1) - GROUP * (GROUP + 1) / 2);
  errors += fabs(team_max(team, id ^ 5) - (GROUP - 1)) + (absent != 0);
  Pair pairs[2];
  EACH(i, 2) pairs[i] = pair_of(own + i);
  errors += fabs(pairs[1].value - pairs[0].value - 1);
  PUT(T, out + get_global_id(0), own + peel(&position, period) + errors);
}
