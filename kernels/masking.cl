// Lists the places of a mask's true elements: count each run, turn counts into starts, then list.
#include "common/types.cl"

#ifdef KERNEL_list_true
// A work-item reads one run. Without `places` it only counts, into `starts`.
ENTRY list_true(IN(b8, flags), long count, long run, OUT(i64, starts), OUT(i64, places)) {
  long own = get_global_id(0), begin = own * run;
  if (begin >= count) return;
  OPEN(flags), OPEN(starts);
  long next = places ? starts[own] : 0;
  for (long i = begin; i < min(begin + run, count); ++i) {
    if (!flags[i]) continue;
    if (places) places[places_offset + next] = i;
    ++next;
  }
  if (!places) starts[own] = next;
}
#endif

#ifdef KERNEL_counts_to_starts
// One work-group replaces each count with the sum of those before it, and appends the total.
ENTRY counts_to_starts(OUT(i64, counts), long runs) {
  local long totals[GROUP];
  OPEN(counts);
  long id = get_local_id(0), share = (runs + GROUP - 1) / GROUP;
  long begin = id * share, end = min(begin + share, runs), sum = 0;
  for (long i = begin; i < end; ++i) sum += counts[i];
  totals[id] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  sum = 0;
  for (int before = 0; before < id; ++before) sum += totals[before];
  for (long i = begin; i < end; ++i) {
    long count = counts[i];
    counts[i] = sum;
    sum += count;
  }
  if (id == GROUP - 1) counts[runs] = sum;
}
#endif
