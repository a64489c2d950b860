// The engines, for the operators that torch_ocl/_ops writes in Python.
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>

#include <variant>

#include "engines/matmul/matrix_choice.h"
#include "engines/reduce/reduce.h"
#include "ops/wrappers.h"

namespace py = pybind11;

namespace {

using Text = std::optional<std::string>;
using Tensors = std::vector<at::Tensor>;
using Unlocked = py::call_guard<py::gil_scoped_release>;

// Never freed, since the engine remembers kernels by the operator's address.
const ocl::Pointwise* make_pointwise(Text inputs, Text scalars, Text code, Text library,
                                     bool takes_integers) {
  auto keep = [](const Text& text) { return text ? (new std::string(*text))->c_str() : nullptr; };
  return new ocl::Pointwise{.inputs = keep(inputs),
                            .scalars = keep(scalars),
                            .floating = keep(code),
                            .code = takes_integers ? keep(code) : nullptr,
                            .library = keep(library)};
}

// None is an absent tensor, and bytes are passed as they are.
using Argument = std::variant<at::Tensor, int64_t, at::Scalar, std::string, ocl::Faults, ocl::Draw>;

Argument argument_from(py::handle value) {
  if (THPVariable_Check(value.ptr())) return THPVariable_Unpack(value.ptr());
  if (value.is_none()) return at::Tensor();
  if (py::isinstance<py::int_>(value)) return value.cast<int64_t>();
  if (py::isinstance<py::float_>(value)) return at::Scalar(value.cast<double>());
  if (py::isinstance<py::bytes>(value)) return value.cast<std::string>();
  if (py::isinstance<ocl::Faults>(value)) return ocl::Faults{};
  return value.cast<ocl::Draw>();
}

// Builds the kernel for the largest work-group that its driver allows, and keeps to that.
ocl::Kernel& settle(ocl::Variant& variant, std::string_view file, std::string_view name,
                    std::string_view generated = {}) {
  ocl::Kernel* kernel = nullptr;
  int group = 0;
  variant.fit([&] { kernel = &variant.kernel(file, name, generated), group = variant.group(); });
  variant.fix_group(group);
  return *kernel;
}

void submit(const ocl::Variant& variant, ocl::Kernel& kernel, const py::tuple& given,
            int64_t groups, double work) {
  c10::SmallVector<Argument, 16> arguments;
  for (py::handle value : given) arguments.push_back(argument_from(value));
  py::gil_scoped_release unlocked;
  ocl::Launch call(kernel);
  for (const Argument& argument : arguments) {
    std::visit(
        [&]<class Value>(const Value& value) {
          if constexpr (std::is_same_v<Value, std::string>) {
            call.bytes(value.data(), value.size());
          } else {
            variant.pass(call, value);
          }
        },
        argument);
  }
  call.submit(ocl::current_queue(variant.device), groups, variant.group(), variant.weighted(work));
}

void launch(const std::string& file, const std::string& name, at::ScalarType dtype, int64_t items,
            const py::tuple& given, const py::dict& macros, int group, double loads, bool vectors) {
  ocl::Variant variant = vectors ? ocl::Variant::any(dtype) : ocl::Variant::any_scalar(dtype);
  if (group) variant.limit_group(ocl::on_cpu_schedule() ? 1 : group);
  for (auto [key, value] : macros) {
    auto macro = key.cast<std::string>();
    py::isinstance<py::int_>(value) ? variant.set(macro, value.cast<int64_t>())
                                    : variant.type(macro, value.cast<at::ScalarType>());
  }
  if (at::isFloat8Type(dtype)) throw ocl::Unsupported(dtype);  // a workspace may share the dtype
  if (items == 0) return;
  ocl::Kernel& kernel = [&]() -> ocl::Kernel& {
    py::gil_scoped_release unlocked;
    return settle(variant, file, name);
  }();
  submit(variant, kernel, given, group ? items : ocl::ceil_div(items, variant.group()),
         ocl::kWorkPerLoad * loads);
}

// A kernel that torch.compile has generated, over kernels/fused.cl.
struct Fused {
  ocl::Variant variant;
  ocl::Kernel& kernel;
};

c10::DeviceGuard guard_for(c10::DeviceIndex index) {
  return c10::DeviceGuard({ocl::kDeviceType, index});
}

Fused compile_fused(int index, const std::string& name, const std::string& source, bool doubles,
                    int lanes, const std::vector<at::ScalarType>& float8s) {
  auto guard = guard_for(index);
  ocl::Variant variant(doubles ? at::kDouble : at::kFloat);
  variant.lanes = lanes;
  for (at::ScalarType dtype : float8s) variant.use(dtype);
  ocl::Kernel& kernel = settle(variant, "fused.cl", name, source);
  return {variant, kernel};
}

template <class Plain>
py::bytes bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

void bind_engines(py::module_& module) {
  py::class_<ocl::Faults>(module, "Faults").def(py::init());
  py::class_<ocl::Pointwise>(module, "Pointwise");
  module.def("pointwise", make_pointwise, py::return_value_policy::reference);
  module.def(
      "map",
      [](const ocl::Pointwise& op, at::Tensor out, Tensors inputs, std::vector<double> numbers) {
        ocl::map(op, {out}, inputs, std::vector<at::Scalar>(numbers.begin(), numbers.end()));
      },
      Unlocked());
  module.def(
      "sum",
      [](const char* term, const char* finish, at::Tensor out, Tensors inputs, double parameter,
         bool largest) {
        ocl::reduce({largest ? ocl::Reduction::max : ocl::Reduction::sum, term, finish}, {out},
                    inputs, ocl::floating(out.scalar_type()), parameter);
      },
      Unlocked());
  module.def("launch", launch);
  module.def("on_cpu_schedule", ocl::on_cpu_schedule);
  module.def(
      "matrix_recipe",
      [](int index, at::ScalarType dtype) {
        auto guard = guard_for(index);
        auto [recipe, refusal] = ocl::matrix::choice_for(dtype);
        std::string_view offered = ocl::matrix::offered_by(ocl::current_device()).name;
        return std::tuple(recipe.name, recipe.emulated, offered, refusal);
      },
      Unlocked());
  module.def("set_matrix_refusal", ocl::matrix::set_refusal_on_failure);
  module.def("extent", [](int64_t size) { return bytes_of(ocl::Extent(size)); });
  module.def("fold_axis",
             [](int64_t size, int64_t stride, int taps, int dilation, int padding, int windows) {
               ocl::to_int32(size + int64_t{2} * padding + stride);
               return bytes_of(ocl::FoldAxis{size, stride, taps, dilation, padding, windows});
             });
  py::class_<ocl::Draw>(module, "Draw").def(py::init([](py::handle given) {
    return given.is_none() ? ocl::Draw{} : ocl::Draw{given.cast<at::Generator>()};
  }));
  py::class_<Fused>(module, "Fused")
      .def(py::init(&compile_fused), Unlocked())
      .def_property_readonly("group", [](const Fused& fused) { return fused.variant.group(); })
      .def("launch", [](const Fused& fused, const py::tuple& given, int64_t groups, double work) {
        submit(fused.variant, fused.kernel, given, groups, work);
      });
  module.def("need_workspace", ocl::need_workspace);
  module.def("fault_code", ocl::fault_code);
  module.def("empty_strided", [](std::vector<int64_t> sizes, std::vector<int64_t> strides,
                                 at::ScalarType dtype, int index) {
    auto guard = guard_for(index);
    return ocl::new_tensor(sizes, dtype, strides);
  });
}
