// One work-item reports the host's message unless a flag is set.
#include "common/faults.cl"

ENTRY require(IN(b8, flag), long message, OUT(i64, fault)) {
  if (get_global_id(0) == 0 && !*flag) report(0, message, fault);
}
