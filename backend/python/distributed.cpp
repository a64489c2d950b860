// The process group, for torch_ocl/_distributed.py.
#include <torch/csrc/utils/pybind.h>

#include "comm/process_group.h"
#include "comm/worker.h"

void bind_distributed(py::module_& module) {
  module.def("process_group", [](c10d::Backend* transport) {
    return ocl::comm::make_process_group(
        c10::intrusive_ptr<c10d::Backend>::reclaim_copy(transport));
  });
  module.def("settle_threads", ocl::comm::settle_threads, py::call_guard<py::gil_scoped_release>());
}
