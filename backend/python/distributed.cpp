// The process group, for torch_ocl/_distributed.py.

#include "comm/process_group.h"
#include "comm/worker.h"
#include "python/bindings.h"

void bind_distributed(py::module_& module) {
  module.def("process_group", [](c10d::Backend* transport) {
    return ocl::comm::make_process_group(
        c10::intrusive_ptr<c10d::Backend>::reclaim_copy(transport));
  });
  def_unlocked(module, "settle_threads", ocl::comm::settle_threads);
}
