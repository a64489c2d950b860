// Lists the places of a mask's true elements: count each run, scan the counts, then list. A
// work-item reads one run.
#include "common/types.cl"

// Without `places` it only counts, into `ends`.
ENTRY list_true(IN(b8, flags), long count, long run, OUT(i64, ends), OUT(i64, places)) {
  long own = get_global_id(0), begin = own * run;
  if (begin >= count) return;
  if (!places) {
    long found = 0;
    for (long i = begin; i < min(begin + run, count); ++i) found += flags[i] != 0;
    ends[own] = found;
    return;
  }
  // A CPU would mispredict a branch, so it writes every place, over the last false one.
  for (long i = begin, next = own ? ends[own - 1] : 0, end = ends[own]; next < end; ++i) {
    bool is_true = flags[i];
    if (CPU_SCHEDULE || is_true) places[next] = i;
    next += is_true;
  }
}
