// Lists the places of a mask's true elements: count each run, scan the counts, then list.
#include "common/types.cl"

// A work-item reads one run. Without `places` it only counts, into `ends`.
ENTRY list_true(IN(b8, flags), long count, long run, OUT(i64, ends), OUT(i64, places)) {
  long own = get_global_id(0), begin = own * run;
  if (begin >= count) return;
  OPEN(flags), OPEN(ends);
  long next = places && own ? ends[own - 1] : 0;
  for (long i = begin; i < min(begin + run, count); ++i) {
    if (!flags[i]) continue;
    if (places) places[places_offset + next] = i;
    ++next;
  }
  if (!places) ends[own] = next;
}
