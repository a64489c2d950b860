// Lets the CUDA shim read "cuda" as "ocl" wherever PyTorch parses a device's name.
//
// Every such name reaches one constructor in libc10. PyTorch's other libraries call it through
// their tables of imported functions, and this rewrites those entries. No Python object changes, so
// PyTorch's lookups by identity still match, and a call that names no device costs nothing.
#include <c10/core/Device.h>

#include <atomic>

#include "python/bindings.h"
#include "runtime/os.h"

namespace {

std::atomic<bool> renaming = false;

c10::Device* construct_device(c10::Device* device, const std::string& name) {
  bool is_cuda = renaming && (name == "cuda" || name.starts_with("cuda:"));
  return new (device) c10::Device(is_cuda ? "ocl" + name.substr(4) : name);
}

}  // namespace

void bind_device_names(py::module_& module) {
  module.def("read_cuda_as_ocl", [](bool wanted) {
    static const bool redirected =
        ocl::os::redirect_device_parser(reinterpret_cast<void*>(&construct_device));
    renaming = wanted && redirected;
  });
  // Python's own setattr refuses a type that is defined in C, unless it is marked as mutable.
  module.def("set_type_attribute", [](py::type type, const char* name, py::object value) {
    auto* raw = reinterpret_cast<PyTypeObject*>(type.ptr());
    auto flag = raw->tp_flags & Py_TPFLAGS_IMMUTABLETYPE;
    raw->tp_flags &= ~flag;
    int failed = PyObject_SetAttrString(type.ptr(), name, value.ptr());
    raw->tp_flags |= flag;
    if (failed) throw py::error_already_set();
  });
}
