// A kernel that meets a bad index skips the access and reports it here. The next synchronisation
// raises the error, and the device stays usable.
#include "common/types.cl"

// `fault` is Queue::Fault. A negative size stands for one of the host's messages.
INLINE void report(long index, long size, global long* fault) {
  if (atomic_xchg((volatile global int*)fault, 1) == 0) {
    fault[1] = index;
    fault[2] = size;
  }
}

// Whether `index` is in [0, size); reports `given` otherwise.
INLINE bool in_range(long index, long size, long given, global long* fault) {
  if ((ulong)index < (ulong)size) return true;
  report(given, size, fault);
  return false;
}
