// Several work-items of a group may take turns along one line. The file that includes this defines
// `Total`, and how to `combine` two of them.

// How many of a team's 2^turn_bits turns are taken. A work-group may be too small for them all.
INLINE int turns_taken(int turn_bits, int gap_bits) {
  return min(1 << turn_bits, max(GROUP >> gap_bits, 1));
}

// The total of `turns` work-items that lie `gap` apart, for the one whose turn is 0. All of a group
// must call this together.
TOGETHER Total of_all_turns(Total own, int turn, int turns, int gap, local Total* scratch) {
#if GROUP > 1
  int id = get_local_id(0);
  EACH_HALF(step, turns) {
    if (turn >= step && turn < 2 * step) scratch[id] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (turn < step) own = combine(own, scratch[id + step * gap]);
  }
#endif
  return own;
}
