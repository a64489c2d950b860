// A work-group counts TALLIED_PER_GROUP bin numbers, of which -1 is no bin. The lowest bins are
// counted in local memory first. Integer atomics give the same totals in any order.
#include "common/types.cl"

#define LOCAL_BINS 2048

ENTRY tally(OUT(i32, totals), IN(T, bins), long count, long bin_count) {
  local int nearby[LOCAL_BINS];
  int id = get_local_id(0), kept = min(bin_count, (long)LOCAL_BINS);
  for (int bin = id; bin < kept; bin += GROUP) nearby[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  long first = GROUP_ID * TALLIED_PER_GROUP;
  for (long i = first + id; i < min(first + TALLIED_PER_GROUP, count); i += GROUP) {
    ulong bin = bins[i];
    if (bin < kept) {
      GROUP == 1 ? ++nearby[bin] : atomic_inc(nearby + bin);
    } else if (bin < bin_count) {
      atomic_inc(totals + bin);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int bin = id; bin < kept; bin += GROUP) {
    if (nearby[bin]) atomic_add(totals + bin, nearby[bin]);
  }
}
