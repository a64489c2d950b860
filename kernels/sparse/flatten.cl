// A work-item joins one entry's index along a dimension to its key for the dimensions before.
#include "common/faults.cl"

ENTRY flatten(OUT(T, out), IN(T, keys), IN(T, indices), long stride, long count, long size,
              OUT(i64, fault)) {
  long i = get_global_id(0);
  if (i >= count) return;
  long index = indices[indices_offset + i * stride], before = keys ? keys[keys_offset + i] : 0;
  out[out_offset + i] = before * size + (in_range(index, size, index, fault) ? index : 0);
}
