// Launches from Python: of our kernels by their parameters' names, and of generated and users'
// kernels by position.
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/autograd/python_variable.h>

#include <variant>

#include "launch/rows.h"
#include "launch/variant.h"
#include "python/bindings.h"
#include "runtime/sources.h"

namespace {

using Argument =
    std::variant<at::Tensor, std::string, int64_t, at::Scalar, ocl::Faults, ocl::Local, ocl::Draw>;
using Arguments = c10::SmallVector<Argument, 20>;

// None is an absent tensor, and bytes are passed as they are.
Arguments by_position(const auto& given) {
  auto convert = [](py::handle value) -> Argument {
    if (THPVariable_Check(value.ptr())) return THPVariable_Unpack(value.ptr());
    if (value.is_none()) return at::Tensor();
    if (py::isinstance<py::int_>(value)) return value.cast<int64_t>();
    if (py::isinstance<py::float_>(value)) return at::Scalar(value.cast<double>());
    if (py::isinstance<py::bytes>(value)) return value.cast<std::string>();
    if (py::isinstance<ocl::Faults>(value)) return ocl::Faults{};
    return value.cast<ocl::Local>();
  };
  Arguments arguments;
  for (py::handle value : given) arguments.push_back(convert(value));
  return arguments;
}

// A kernel, a parameter or a field, as torch_ocl/_ops/_arguments.py reads it from the source.
struct Declared {
  py::str name;
  std::string type;
  std::vector<Declared> parts;  // of a kernel, a struct or an array

  [[noreturn]] void refuse(py::handle cause) const {
    throw py::type_error(py::str("{} '{}': {}").format(type, name, cause).cast<std::string>());
  }

  template <class Value>
  Value take(py::handle value) const try {
    return value.cast<Value>();
  } catch (const py::cast_error&) {
    refuse(py::str("it cannot take this {}").format(Py_TYPE(value.ptr())->tp_name));
  }

  // `given` is a dict by the parts' names, or a sequence.
  void each_part(py::handle given, c10::function_ref<void(const Declared&, py::handle)> use) const {
    if (!py::isinstance<py::dict>(given)) {
      if (!py::isinstance<py::sequence>(given) || py::len(given) != parts.size())
        refuse(py::str("it takes {} values").format(parts.size()));
      for (size_t i = 0; i < parts.size(); ++i)
        use(parts[i], py::object(py::reinterpret_borrow<py::sequence>(given)[i]));
      return;
    }
    auto find = [&](const Declared& part) { return PyDict_GetItem(given.ptr(), part.name.ptr()); };
    if (py::len(given) != parts.size() || !std::ranges::all_of(parts, find)) {
      py::set wanted, got(py::reinterpret_borrow<py::object>(given));
      for (const Declared& part : parts) wanted.add(part.name);
      refuse(
          py::str("missing {}, unknown {}").format(py::list(wanted - got), py::list(got - wanted)));
    }
    for (const Declared& part : parts) use(part, find(part));
  }

  // A struct names its padding, so its bytes are just those of its fields.
  void pack(py::handle value, std::string& bytes) const {
    auto put = [&](auto plain) { bytes.append(reinterpret_cast<char*>(&plain), sizeof plain); };
    std::string_view is = type;
    if (!parts.empty())
      return each_part(value, [&](const Declared& part, py::handle own) { part.pack(own, bytes); });
    if (is == "long" || is == "int64_t") return put(take<int64_t>(value));
    if (is == "Extent") return put(ocl::Extent(take<int64_t>(value)));
    if (is == "int") return put(ocl::to_int32(take<int64_t>(value)));
    if (is == "float") return put(take<float>(value));
    if (is == "uint") return put(take<uint32_t>(value));
    if (is == "ulong" || is == "uint64_t") return put(take<uint64_t>(value));
    bytes += take<std::string>(value);
  }

  Argument argument(py::handle value) const {
    std::string_view is = type;
    if (is == "tensor") return value.is_none() ? at::Tensor() : take<at::Tensor>(value);
    if (is == "scalar") return at::Scalar(take<double>(value));
    if (is == "Philox") return ocl::Draw{take<std::optional<at::Generator>>(value)};
    if (is == "faults") return ocl::Faults{};
    std::string bytes;
    pack(value, bytes);
    return bytes;
  }
};

// Builds the kernel for the largest work-group that its driver allows, and keeps to that.
ocl::Kernel& settle(ocl::Variant& variant, std::string_view file, std::string_view name,
                    std::string_view generated = {}) {
  ocl::Kernel* kernel = nullptr;
  int group = 0;
  variant.fit([&] { kernel = &variant.kernel(file, name, generated), group = variant.group(); });
  variant.fix_group(group);
  return *kernel;
}

// `grid` is what Launch::submit takes after the queue.
void submit(const ocl::Variant& variant, ocl::Kernel& kernel, const Arguments& arguments,
            auto... grid) {
  py::gil_scoped_release unlocked;
  ocl::Launch call(kernel);
  for (const Argument& argument : arguments)
    std::visit([&](const auto& value) { variant.pass(call, value); }, argument);
  call.submit(ocl::current_queue(variant.device), grid...);
}

void launch_by_name(std::string_view file, const Declared& entry, at::ScalarType dtype,
                    int64_t items, const py::dict& macros, int group, double loads, bool vectors,
                    const py::kwargs& given) {
  ocl::Variant variant = vectors ? ocl::Variant::any(dtype) : ocl::Variant::any_scalar(dtype);
  if (group) variant.limit_group(ocl::on_cpu_schedule() ? 1 : group);
  for (auto [key, value] : macros) {
    auto macro = key.cast<std::string>();
    py::isinstance<py::int_>(value) ? variant.set(macro, value.cast<int64_t>())
                                    : variant.type(macro, value.cast<at::ScalarType>());
  }
  if (at::isFloat8Type(dtype)) throw ocl::Unsupported(dtype);  // a workspace may share the dtype
  if (entry.parts.back().type == "faults") given[entry.parts.back().name] = py::none();
  Arguments arguments;
  entry.each_part(given, [&](const Declared& part, py::handle value) {
    arguments.push_back(part.argument(value));
  });
  if (items == 0) return;
  std::string name = entry.name;
  ocl::Kernel& kernel = [&]() -> ocl::Kernel& {
    py::gil_scoped_release unlocked;
    return settle(variant, file, name);
  }();
  submit(variant, kernel, arguments, group ? items : ocl::ceil_div(items, variant.group()),
         variant.group(), variant.weighted(ocl::kWorkPerLoad * loads));
}

// A kernel that torch.compile has generated, over kernels/fused.cl. A graph makes all of its own
// before it launches any, so they compile side by side.
class Fused {
 public:
  Fused(c10::DeviceIndex index, std::string name, std::string source, bool doubles, int lanes,
        const std::vector<at::ScalarType>& float8s, std::vector<size_t> aligned)
      : variant_(variant_on(index, doubles)), name_(name), source_(source), aligned_(aligned) {
    variant_.lanes = lanes;
    for (at::ScalarType dtype : float8s) variant_.use(dtype);
    try {
      ocl::Haste haste(ocl::Haste::orders);
      settled();
    } catch (const ocl::NotReady&) {
      // Its first use waits for it.
    }
  }

  int group() { return settled(), variant_.group(); }

  // Returns false, having done nothing, if an argument that must start aligned does not.
  bool try_launch(const py::tuple& given, int64_t groups, double work) {
    Arguments arguments = by_position(given);
    for (size_t place : aligned_) {
      if (!ocl::starts_aligned(std::get<at::Tensor>(arguments.at(place)))) return false;
    }
    ocl::Kernel& kernel = settled();
    submit(variant_, kernel, arguments, groups, variant_.group(), variant_.weighted(work));
    return true;
  }

 private:
  static ocl::Variant variant_on(c10::DeviceIndex index, bool doubles) {
    c10::DeviceGuard guard({ocl::kDeviceType, index});
    return ocl::Variant(doubles ? at::kDouble : at::kFloat);
  }

  ocl::Kernel& settled() {
    std::lock_guard lock(settling_);
    if (!kernel_) {
      c10::DeviceGuard guard(c10::Device(ocl::kDeviceType, variant_.device.index));
      kernel_ = &settle(variant_, "fused.cl", name_, source_);
    }
    return *kernel_;
  }

  ocl::Variant variant_;
  std::string name_, source_;
  std::vector<size_t> aligned_;
  std::mutex settling_;
  ocl::Kernel* kernel_ = nullptr;
};

// A user's kernel.
void launch_program(ocl::Kernel& kernel, const py::list& given, const std::vector<size_t>& global,
                    const std::vector<size_t>& local) {
  c10::DeviceGuard guard(c10::Device(ocl::kDeviceType, kernel.device.index));
  ocl::Variant variant(at::kFloat);
  variant.offsets_in_bytes = true;
  ocl::Grid grid{static_cast<cl_uint>(global.size()), {}, {}};
  std::ranges::copy(global, grid.global), std::ranges::copy(local, grid.local);
  submit(variant, kernel, by_position(given), grid);
}

}  // namespace

void bind_launch(py::module_& module) {
  py::class_<Declared>(module, "Declared")
      .def(py::init<py::str, std::string, std::vector<Declared>>())
      .def_readonly("name", &Declared::name)
      .def_readonly("type", &Declared::type)
      .def_readonly("parts", &Declared::parts);
  py::class_<ocl::Faults>(module, "Faults").def(py::init());
  py::class_<ocl::Local>(module, "Local").def(py::init<size_t>());
  module.def("launch", launch_by_name);
  module.def("launch_program", launch_program);
  module.def("kernel_source", ocl::expanded_source);
  module.def("lanes", [](at::ScalarType dtype) { return ocl::Variant::any(dtype).lanes; });
  py::class_<Fused>(module, "Fused")
      .def(py::init<c10::DeviceIndex, std::string, std::string, bool, int,
                    std::vector<at::ScalarType>, std::vector<size_t>>(),
           Unlocked())
      .def("group", &Fused::group, Unlocked())
      .def("try_launch", &Fused::try_launch);
}
