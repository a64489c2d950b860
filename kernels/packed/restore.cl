// Multiplies a matmul's result by what its weight was divided by; see Headroom in
// engines/packed/packed.cpp. A work-item takes elements that are `items` apart.
#include "common/types.cl"

// The factor is nearly always 1, so there are few work-items, and they then touch nothing.
ENTRY restore(OUT(T, out), IN(f32, factor), long count, long items) {
  if (*factor == 1 || get_global_id(0) >= items) return;
  for (long i = get_global_id(0); i < count; i += items) PUT(T, out + i, GET(T, out + i) * *factor);
}
