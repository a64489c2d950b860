// Collectives among one process's devices, as operators of torch.ops.ocl. They are compositions of
// copies, so they have gradients and shapes for free, and keep no state that threads would share.
#include "generated/comm.h"

#include <ATen/WrapDimUtils.h>
#include <ATen/ops/empty.h>

#include "device/streams.h"

namespace ocl::ops {
namespace {

using Tensors = std::vector<at::Tensor>;

// A negative index is the CPU.
at::Device device_at(int64_t index) {
  if (index < 0) return at::kCPU;
  return {kDeviceType, static_cast<c10::DeviceIndex>(device(std::min<int64_t>(index, 999)).index)};
}

void check_alike(const char* op, at::TensorList tensors, std::optional<int64_t> free_dim) {
  const at::Tensor& first = tensors[0];
  for (size_t i = 1; i < tensors.size(); ++i) {
    const at::Tensor& other = tensors[i];
    TORCH_CHECK_TYPE(other.dtype() == first.dtype(), op, ": tensor ", i, " is ",
                     other.scalar_type(), ", but the first is ", first.scalar_type());
    bool fits = other.dim() == first.dim();
    for (int64_t d = 0; fits && d < first.dim(); ++d) {
      fits = d == free_dim || other.sym_size(d) == first.sym_size(d);
    }
    TORCH_CHECK_VALUE(fits, op, ": tensor ", i, " has the shape ", other.sym_sizes(),
                      ", but the first has ", first.sym_sizes());
  }
}

at::Tensor joined_on(const char* op, at::TensorList tensors, int64_t dim, at::Device target) {
  TORCH_CHECK_VALUE(tensors[0].dim() > 0, op, ": tensors of no dimensions cannot be joined");
  dim = at::maybe_wrap_dim(dim, tensors[0].dim());
  check_alike(op, tensors, dim);
  std::vector<c10::SymInt> sizes = tensors[0].sym_sizes().vec();
  for (const at::Tensor& tensor : tensors.slice(1)) sizes[dim] += tensor.sym_size(dim);
  at::Tensor out = at::empty_symint(sizes, tensors[0].options().device(target),
                                    tensors[0].suggest_memory_format());
  c10::SymInt start = 0;
  for (const at::Tensor& tensor : tensors) {
    out.narrow_symint(dim, start, tensor.sym_size(dim)).copy_(tensor);
    start += tensor.sym_size(dim);
  }
  return out;
}

at::Device destination_for(const char* op, at::TensorList tensors, std::optional<int64_t> given) {
  TORCH_CHECK_VALUE(!tensors.empty(), op, ": expected at least one tensor");
  return device_at(given.value_or(current_device().index));
}

}  // namespace

Tensors broadcast(const at::Tensor& tensor, at::IntArrayRef devices) {
  Tensors copies;
  for (int64_t index : devices) copies.push_back(tensor.to(device_at(index)));
  return copies;
}

Tensors scatter(const at::Tensor& tensor, at::IntArrayRef devices, at::OptionalIntArrayRef sizes,
                int64_t dim) {
  TORCH_CHECK_VALUE(!devices.empty(), "scatter: expected at least one device");
  TORCH_CHECK_VALUE(!sizes || sizes->size() == devices.size(), "scatter: got ", sizes->size(),
                    " chunk sizes for ", devices.size(), " devices");
  Tensors parts = sizes ? tensor.split_with_sizes(*sizes, dim) : tensor.chunk(devices.size(), dim);
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = parts[i].to(device_at(devices[i]));
  return parts;
}

at::Tensor gather(at::TensorList tensors, int64_t dim, std::optional<int64_t> destination) {
  return joined_on("gather", tensors, dim, destination_for("gather", tensors, destination));
}

Tensors all_gather(at::TensorList tensors, int64_t dim) {
  Tensors wholes;
  for (const at::Tensor& tensor : tensors) {
    wholes.push_back(joined_on("all_gather", tensors, dim, tensor.device()));
  }
  return wholes;
}

// In the list's order, wherever the result lands, so that every device would get the same sum.
at::Tensor reduce_add(at::TensorList tensors, std::optional<int64_t> destination) {
  at::Device target = destination_for("reduce_add", tensors, destination);
  check_alike("reduce_add", tensors, std::nullopt);
  at::Tensor sum = tensors[0].to(target);
  bool is_ours = tensors[0].device() != target;
  for (const at::Tensor& tensor : tensors.slice(1)) {
    sum = std::exchange(is_ours, true) ? sum.add_(tensor.to(target)) : sum.add(tensor.to(target));
  }
  return is_ours ? sum : sum.clone();
}

// PyTorch hands only the CPU's and CUDA's sparse tensors to a process group.
void as_for_dense(Op op, c10::DispatchKeySet, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), stack);
}

}  // namespace ocl::ops
