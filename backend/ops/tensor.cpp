// Making, resizing and re-pointing tensors.
#include "generated/tensor.h"

#include <ATen/Context.h>
#include <ATen/InferSize.h>
#include <ATen/native/ResizeCommon.h>
#include <ATen/native/TensorFactories.h>
#include <c10/core/CachingDeviceAllocator.h>

namespace ocl::ops {
namespace {

bool fills_empty_memory() {
  const at::Context& context = at::globalContext();
  return context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory();
}

at::Tensor checked_empty(at::Tensor tensor, std::optional<bool> pin_memory) {
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  if (fills_empty_memory()) at::native::fill_empty_deterministic_(tensor);
  return tensor;
}

// Grows the storage first, so that a failure leaves the tensor as it was.
void reshape_in_place(Tensor self, List sizes, List strides, int64_t offset) {
  at::detail::check_size_nonnegative(sizes);
  size_t bytes = strides.data()
                     ? at::detail::computeStorageNbytes(sizes, strides, self.itemsize(), offset)
                     : at::detail::computeStorageNbytesContiguous(sizes, self.itemsize(), offset);
  if (c10::multiply_integers(sizes) > 0 && bytes > self.storage().nbytes()) {
    at::native::resize_bytes_nocuda(self.storage(), bytes);
  }
  c10::TensorImpl* impl = self.unsafeGetTensorImpl();
  strides.data() ? impl->set_sizes_and_strides(sizes, strides) : impl->set_sizes_contiguous(sizes);
  impl->set_storage_offset(offset);
}

}  // namespace

at::Tensor empty_memory_format(List size, std::optional<at::ScalarType> dtype,
                               std::optional<at::Layout>, std::optional<at::Device>,
                               std::optional<bool> pin_memory,
                               std::optional<at::MemoryFormat> format) {
  return checked_empty(
      new_tensor(size, c10::dtype_or_default(dtype), format.value_or(at::MemoryFormat::Contiguous)),
      pin_memory);
}

at::Tensor empty_strided(List size, List stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout>, std::optional<at::Device>,
                         std::optional<bool> pin_memory) {
  TORCH_CHECK(size.size() == stride.size(), "dimensionality of sizes (", size.size(),
              ") must match dimensionality of strides (", stride.size(), ")");
  return checked_empty(new_tensor(size, c10::dtype_or_default(dtype), stride), pin_memory);
}

const at::Tensor& resize_(Tensor self, List size, std::optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format", *format);
  int64_t bytes_before = self.storage().nbytes();
  if (self.sizes() != size) reshape_in_place(self, size, {}, self.storage_offset());
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  if (fills_empty_memory()) at::native::fill_resize_deterministic_(self, bytes_before);
  return self;
}

at::Tensor& set__source_Storage_storage_offset(at::Tensor& self, at::Storage source, int64_t offset,
                                               List size, List stride) {
  c10::DeviceGuard guard(self.device());
  at::native::checkSetStorage(self, std::move(source), offset, size, stride);
  reshape_in_place(self, size, stride, offset);
  return self;
}

at::Tensor& set_(at::Tensor& self) {
  return set__source_Storage_storage_offset(self, new_tensor({0}, at::kByte).storage(), 0, {0}, {});
}

at::Tensor _efficientzerotensor(List size, std::optional<at::ScalarType> dtype,
                                std::optional<at::Layout>, std::optional<at::Device>,
                                std::optional<bool>) {
  auto keys = c10::DispatchKeySet(c10::DispatchKey::PrivateUse1).add(c10::DispatchKey::ZeroTensor);
  at::detail::check_size_nonnegative(size);
  at::Tensor zeros = at::detail::empty_generic({0}, c10::GetAllocator(kDeviceType), keys,
                                               c10::dtype_or_default(dtype), std::nullopt);
  // It needs no memory, but its views are checked against its storage's size.
  zeros.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  zeros.storage().set_nbytes(zeros.nbytes());
  return zeros;
}

void _assert_async_msg(Tensor self, std::string_view message) {
  TORCH_CHECK(self.numel() == 1, "Boolean value of Tensor with ",
              self.numel() ? "more than one value" : "no values", " is ambiguous");
  Variant variant = Variant::scalar(at::kBool);
  variant.limit_group(1);
  variant.launch("tensor.cl", "require", 1, self.to(at::kBool), fault_code(message), Faults{});
}

void _assert_async(Tensor self) {
  _assert_async_msg(self, "Expected Tensor with single nonzero value, but got zero");
}

void record_stream(at::Tensor& self, at::Stream stream) {
  c10::getDeviceAllocator(kDeviceType)->recordStream(self.storage().data_ptr(), stream);
}

// PyTorch's own answer leaves PrivateUse1 out. Module.to() would then replace its parameters
// instead of moving them, and silently untie shared weights.
bool _has_compatible_shallow_copy_type(Tensor self, Tensor from) {
  auto is_dense = [](Tensor tensor) {
    return tensor.key_set().has(c10::DispatchKey::Dense) && !tensor.is_nested() &&
           (tensor.is_cpu() || tensor.is_cuda() || tensor.is_privateuseone());
  };
  return self.key_set() == from.key_set() || (is_dense(self) && is_dense(from));
}

}  // namespace ocl::ops
