// A team is the work-items that share one row: a power of two of neighbours in a work-group, or a
// single work-item under the cpu schedule. All of a group must call team_sum and team_max together.
//
// The host defines:
//   SUBGROUPS   only if the device has sub-groups (warps) that passed their self-test
#include "common/types.cl"

typedef struct {
  local scalar* scratch;
  int size, member;
  long row;  // the team's number in the launch
} Team;

// This work-item's team. `scratch` has GROUP elements, and only team_sum and team_max need it.
INLINE Team team_of(int members, local scalar* scratch) {
  Team team = {scratch, 1, 0, get_global_id(0)};
  if (!CPU_SCHEDULE) {
    team.size = members, team.member = get_local_id(0) & (members - 1);
    team.row = get_global_id(0) >> (31 - clz(members));
  }
  return team;
}

// A pragma's words are not macro-expanded, so this asks the compiler which extension it has.
#if defined(SUBGROUPS) && defined(cl_intel_subgroups)
#pragma OPENCL EXTENSION cl_intel_subgroups : enable
#elif defined(SUBGROUPS) && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

// The members' sum, or else their largest. `is_sum` is known at compile time.
TOGETHER scalar across_team(Team team, scalar x, bool is_sum) {
#if CPU_SCHEDULE
  return x;
#else
  int id = get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);  // the scratch may still be read for an earlier total
#ifdef SUBGROUPS
  if (team.size == GROUP) {
    x = is_sum ? sub_group_reduce_add(x) : sub_group_reduce_max(x);
    if (get_sub_group_local_id() == 0) team.scratch[get_sub_group_id()] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = team.scratch[0];
    for (uint i = 1; i < get_num_sub_groups(); ++i) {
      x = is_sum ? x + team.scratch[i] : larger(x, team.scratch[i]);
    }
    return x;
  }
#endif
  team.scratch[id] = x;
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_HALF(step, team.size) {
    if (team.member < step) {
      x = is_sum ? x + team.scratch[id + step] : larger(x, team.scratch[id + step]);
      team.scratch[id] = x;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return team.scratch[id - team.member];
#endif
}

// The total of every lane of every member, and the largest, for which NaNs may be passed over.
TOGETHER scalar team_sum(Team team, vec x) { return across_team(team, lane_sum(x), true); }
TOGETHER scalar team_max(Team team, vec x) { return across_team(team, lane_max(x), false); }

// Each lane's own total, for the first member only. `scratch` holds GROUP vectors.
TOGETHER vec team_lane_sums(Team team, vec x, local vec* scratch) {
#if !CPU_SCHEDULE
  int id = get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  EACH_HALF(step, team.size) {
    if (team.member >= step && team.member < 2 * step) scratch[id] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team.member < step) x += scratch[id + step];
  }
#endif
  return x;
}

// Zero in the lanes from `count` on.
INLINE vec only_first(long count, vec x) { return count >= LANES ? x : BELOW(count) ? x : (vec)0; }
