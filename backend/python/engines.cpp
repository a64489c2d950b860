// The engines, for the operators that torch_ocl/_ops writes in Python.

#include "engines/elementwise/foreach.h"
#include "engines/matmul/matrix.h"
#include "engines/reduce/reduce.h"
#include "engines/tuning/contest.h"
#include "ops/wrappers.h"
#include "python/bindings.h"

namespace {

using Text = std::optional<std::string>;
using Tensors = std::vector<at::Tensor>;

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

}  // namespace

void bind_engines(py::module_& module) {
  py::class_<ocl::Pointwise>(module, "Pointwise");
  module.def("pointwise", make_pointwise, py::return_value_policy::reference);
  def_unlocked(
      module, "map",
      [](const ocl::Pointwise& op, at::Tensor out, Tensors inputs, std::vector<double> numbers) {
        ocl::map(op, {out}, inputs, std::vector<at::Scalar>(numbers.begin(), numbers.end()));
      });
  def_unlocked(module, "sum",
               [](const char* term, const char* finish, at::Tensor out, Tensors inputs,
                  double parameter, bool largest) {
                 ocl::reduce({largest ? ocl::Reduction::max : ocl::Reduction::sum, term, finish},
                             {out}, inputs, ocl::floating(out.scalar_type()), parameter);
               });
  module.def("fit_one_pass", [](const std::vector<Tensors>& lists) {
    if (lists.empty()) return false;
    c10::DeviceGuard guard(lists[0].at(0).device());
    ocl::Foreach pass;
    for (const Tensors& list : lists) pass.list("", list);
    return pass.fits();
  });
  module.def("on_cpu_schedule", ocl::on_cpu_schedule);
  def_unlocked(module, "matrix_recipe", [](c10::DeviceIndex index, at::ScalarType dtype) {
    c10::DeviceGuard guard({ocl::kDeviceType, index});
    auto [recipe, refusal] = ocl::matrix::choice_for(dtype);
    std::string_view offered = ocl::matrix::offered_by(ocl::current_device()).name;
    return std::tuple(recipe.name, recipe.emulated, offered, refusal);
  });
  module.def("set_matrix_refusal", ocl::matrix::set_refusal_on_failure);
  def_unlocked(module, "forget_winners", ocl::forget_winners);
  module.def("winners", ocl::winners);
  module.def("to_int32", ocl::to_int32);
  module.def("need_workspace", ocl::need_workspace);
  module.def("fault_code", ocl::fault_code);
  module.def("empty_strided", [](std::vector<int64_t> sizes, std::vector<int64_t> strides,
                                 at::ScalarType dtype, c10::DeviceIndex index) {
    c10::DeviceGuard guard({ocl::kDeviceType, index});
    return ocl::new_tensor(sizes, dtype, strides);
  });
}
