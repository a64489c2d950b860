// Users' own kernels and elementwise operators, and OpenCL handles for other libraries.
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/RefcountedDeleter.h>

#include "engines/elementwise/pointwise.h"
#include "python/bindings.h"
#include "runtime/recording.h"

namespace {

std::pair<cl_mem, cl_long> buffer_of(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() == 0) return {};
  auto [buffer, offset] = ocl::locate(tensor.data_ptr(), ocl::device(tensor.get_device()));
  return {buffer->memory.get(), offset};
}

// Where a tensor's elements lie. Resizing may give it less memory at the same address.
struct Placement {
  explicit Placement(const at::Tensor& tensor)
      : address(tensor.const_data_ptr()),
        bytes(tensor.storage().nbytes()),
        sizes(tensor.sizes()),
        strides(tensor.strides()) {}

  bool holds(const at::Tensor& tensor) const {
    return tensor.const_data_ptr() == address && tensor.storage().nbytes() >= bytes &&
           tensor.sizes() == at::IntArrayRef(sizes) && tensor.strides() == at::IntArrayRef(strides);
  }

  const void* address;
  size_t bytes;
  at::DimVector sizes, strides;
};

// Keeps a tensor's present memory for a library that has its buffer, even if the tensor is resized.
struct Hold {
  explicit Hold(const at::Tensor& tensor)
      : memory(c10::newStorageImplFromRefcountedDataPtr(tensor.storage())) {}
  c10::Storage memory;
};

py::cpp_function prepare(const ocl::Pointwise& op, const at::Tensor& out,
                         std::vector<at::Tensor> tensors, const py::list& numbers) {
  c10::DeviceGuard guard(out.device());
  at::TensorIteratorConfig config;
  config.resize_outputs(false).add_output(out);
  for (const at::Tensor& input : tensors) config.add_const_input(input);
  at::TensorIterator iter = config.build();
  std::vector<at::Scalar> scalars;
  for (py::handle number : numbers) {
    scalars.push_back(out.is_floating_point() ? at::Scalar(number.cast<double>())
                                              : number.cast<int64_t>());
  }
  ocl::Haste haste(ocl::Haste::waits);  // the code is the user's
  std::function<void()> launch = ocl::prepare(op, iter, scalars);
  tensors.push_back(out);
  std::vector<Placement> placements(tensors.begin(), tensors.end());
  return py::cpp_function(
      [=, &device = ocl::current_device()] {
        TORCH_CHECK(
            std::ranges::equal(placements, tensors, &Placement::holds),
            "A tensor has other memory than when the operator was prepared. Prepare it again.");
        if (ocl::Recording::of(device)) {  // which must learn of the memory
          for (const at::Tensor& tensor : tensors) buffer_of(tensor);
        }
        launch();
        if (!out.is_inference()) out.unsafeGetTensorImpl()->bump_version();
        return out;
      },
      Unlocked());
}

// The whole buffer as bytes, which keep `owner` alive.
at::Tensor adopt_buffer(int index, uintptr_t memory, py::object owner) {
  std::shared_ptr<ocl::Buffer> buffer =
      ocl::Buffer::adopt(ocl::device(index), reinterpret_cast<cl_mem>(memory));
  auto release = [buffer, held = owner.release()](void*) {
    if (!Py_IsInitialized()) return;
    py::gil_scoped_acquire locked;
    held.dec_ref();
  };
  c10::Device device(ocl::kDeviceType, index);
  return at::from_blob(buffer->address, {static_cast<int64_t>(buffer->size)}, release,
                       at::device(device).dtype(at::kByte), device);
}

}  // namespace

void bind_custom(py::module_& module) {
  py::class_<ocl::Kernel>(module, "Program").def("required_group", &ocl::Kernel::required_group);
  py::class_<Hold>(module, "Hold").def(py::init<const at::Tensor&>());
  def_unlocked(module, "describe_parameters", [](std::string name, std::string source) {
    return ocl::describe_parameters(ocl::current_device(), name, source);
  });
  module.def(
      "compile_program",
      [](std::string name, std::string source) {
        return &ocl::Kernel::get(ocl::current_device(), {"", name, source});
      },
      py::return_value_policy::reference, Unlocked());
  module.def("prepare", prepare);
  module.def("share_queue", [](int index, int stream) {
    return reinterpret_cast<uintptr_t>(ocl::Queue::get(ocl::device(index), stream).share());
  });
  module.def("buffer_of", [](const at::Tensor& tensor) {
    auto [memory, offset] = buffer_of(tensor);
    return std::pair(reinterpret_cast<uintptr_t>(memory), offset);
  });
  module.def("adopt_buffer", adopt_buffer);
}
