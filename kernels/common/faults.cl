// A kernel that meets a bad index skips the access and reports it here. The next synchronisation
// raises the error, and the device stays usable.
#include "common/types.cl"

// Whether `index` is in [0, size); reports `given` otherwise. `fault` is Queue::Fault.
INLINE bool in_range(long index, long size, long given, global long* fault) {
  if ((ulong)index < (ulong)size) return true;
  if (atomic_xchg((volatile global int*)fault, 1) == 0) {
    fault[1] = given;
    fault[2] = size;
  }
  return false;
}
