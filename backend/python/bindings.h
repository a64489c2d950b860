// What Python needs beyond torch.accelerator and the dispatcher. Each file binds one topic.
#pragma once

#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

using Unlocked = py::call_guard<py::gil_scoped_release>;

// For a function that may wait, and so lets Python's other threads run.
void def_unlocked(py::module_& module, const char* name, auto function) {
  module.def(name, function, Unlocked());
}

void bind_attention(py::module_& module);
void bind_custom(py::module_& module);
void bind_device_names(py::module_& module);
void bind_distributed(py::module_& module);
void bind_engines(py::module_& module);
void bind_launch(py::module_& module);
void bind_memory(py::module_& module);
void bind_operators(py::module_& module);
void bind_trust(py::module_& module);
