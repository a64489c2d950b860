// A work-item joins one entry's index along a dimension to its key for the dimensions before.
#include "common/faults.cl"

ENTRY flatten(OUT(T, out), IN(T, keys), IN(T, indices), long stride, long count, long size,
              OUT(i64, fault)) {
  long i = get_global_id(0);
  if (i >= count) return;
  long index = indices[i * stride], before = keys ? keys[i] : 0;
  out[i] = before * size + (in_range(index, size, index, fault) ? index : 0);
}
