// For the operators in torch_ocl/_ops: their list, their guard, and PyTorch's checks of arguments.
#include <ATen/native/BucketizationUtils.h>
#include <ATen/native/GridSamplerUtils.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/LossMulti.h>
#include <ATen/native/im2col_shape_check.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/autograd/python_variable.h>

#include "device/sparse.h"
#include "ops/wrappers.h"
#include "python/bindings.h"

namespace {

using ocl::Tensor;
using Pair = std::array<int64_t, 2>;
using Names = std::vector<std::string>;

py::handle unsupported_error;

void add(ocl::Devices& devices, const char* name, py::handle value) {
  if (THPVariable_Check(value.ptr())) devices.add(name, THPVariable_Unpack(value.ptr()));
  if (THPDevice_Check(value.ptr())) devices.add(name, value.cast<at::Device>());
  if (!PyList_Check(value.ptr())) return;
  for (py::handle item : value) add(devices, name, item);
}

py::object guarded(const char* op, const Names& names, const py::list& values,
                   const py::function& compute, const py::function& fall_back) {
  ocl::Devices devices(op);
  for (size_t i = 0; i < names.size(); ++i) add(devices, names[i].c_str(), values[i]);
  auto translated = [&] {
    try {
      return compute();
    } catch (const py::error_already_set& error) {
      if (!error.matches(unsupported_error)) throw;
      throw ocl::Unsupported(py::str(error.value()).cast<std::string>());
    }
  };
  return ocl::guarded(devices, translated, fall_back);
}

void copy_to_out(Tensor result, at::Tensor out) {
  if (ocl::is_any_sparse(result) || ocl::is_any_sparse(out)) return ocl::take_members(out, result);
  ocl::copy_to_outs(result, out);
}

// Releases that sample a volume bicubically no longer check the mode.
void check_volume(const auto& x, Tensor grid, int64_t mode) {
  using namespace at::native;
  if constexpr (requires { check_grid_sampler_3d(x, grid); }) {
    check_grid_sampler_3d(x, grid);
  } else {
    check_grid_sampler_3d(x, grid, mode);
  }
}

void bind_checks(py::module_& module) {
  using namespace at::native;
  using ocl::Tensor;
  module.def("check_square", [](Tensor a, const char* op) {
    squareCheckInputs(a, op);
    checkFloatingOrComplex(a, op);
  });
  module.def("check_grid_sampler", [](Tensor x, Tensor grid, int64_t mode) {
    check_grid_sampler_common(x, grid);
    x.dim() == 5 ? check_volume(x, grid, mode) : check_grid_sampler_2d(x, grid);
  });
  // Its check of a sorter would wait for the device.
  module.def("check_searchsorted", [](Tensor rows, Tensor wanted, Tensor out, bool as_int32,
                                      bool right, std::optional<std::string_view> side) {
    searchsorted_pre_check(rows, wanted, out, as_int32, right, side, {});
  });
  module.def("check_margins", [](Tensor x, Tensor target, std::optional<at::Tensor> weight) {
    int64_t rows, classes;
    multi_margin_loss_shape_check(rows, classes, x.dim(), x, target, weight);
  });
  module.def("check_labels", [](Tensor x, Tensor target) {
    int64_t rows, classes;
    multilabel_margin_loss_shape_check(rows, classes, x.dim(), x, target);
  });
  // The pairs are the window's size, the dilation, the padding and the stride.
  module.def("check_im2col", [](Tensor x, Pair k, Pair d, Pair p, Pair s) {
    im2col_shape_check(x, {}, k[0], k[1], d[0], d[1], p[0], p[1], s[0], s[1]);
  });
  module.def("check_col2im", [](Tensor x, Pair image, Pair k, Pair d, Pair p, Pair s) {
    col2im_shape_check(x, {}, image[0], image[1], k[0], k[1], d[0], d[1], p[0], p[1], s[0], s[1]);
  });
}

}  // namespace

void bind_operators(py::module_& module) {
  unsupported_error = py::register_local_exception<ocl::Unsupported>(module, "UnsupportedError");
  module.def("python_operators", [] {
    return Names{
#include "generated/python_operators.inc"
    };
  });
  module.def("guarded", guarded);
  def_unlocked(module, "copy_to_out", copy_to_out);
  bind_checks(module);
}
