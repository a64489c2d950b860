#include "device/sparse.h"

#include <ATen/SparseCsrTensorUtils.h>
#include <ATen/native/SparseTensorUtils.h>

#include "device/guard.h"

namespace ocl {

bool is_any_sparse(const at::Tensor& tensor) {
  return tensor.is_sparse() || at::sparse_csr::is_sparse_compressed(tensor);
}

c10::DispatchKey sparse_cpu_key(c10::DispatchKeySet keys) {
  using Key = c10::DispatchKey;
  return keys.has(Key::SparseCsr) ? Key::SparseCsrCPU : Key::SparseCPU;
}

void as_for_sparse_cpu(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                       torch::jit::Stack* stack) {
  // A new sparse tensor is always on the current device, so a device that is named comes first.
  auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  Devices devices;
  for (const c10::IValue& value : arguments) {
    if (value.isDevice()) devices.add("device", value.toDevice());
  }
  for (const c10::IValue& value : arguments) {
    if (value.isTensor()) devices.add("tensor", value.toTensor());
    if (value.isTensorList()) devices.add("tensors", value.toTensorList());
  }
  auto compute = [&] { op.redispatchBoxed(c10::DispatchKeySet(sparse_cpu_key(keys)), stack); };
  guarded(devices, compute, [] { throw; });  // the operators that it calls fall back by themselves
}

void take_members(const at::Tensor& out, const at::Tensor& result) {
  if (out.is_same(result)) return;
  TORCH_CHECK(out.layout() == result.layout(), "Expected out tensor to have layout ",
              result.layout(), ", but got ", out.layout(), " instead");
  TORCH_CHECK(out.dtype() == result.dtype(), "Expected out tensor to have dtype ", result.dtype(),
              ", but got ", out.dtype(), " instead");
  if (out.is_sparse()) {
    at::SparseTensorImpl* impl = at::sparse::get_sparse_impl(out);
    impl->raw_resize_(result.sparse_dim(), result.dense_dim(), result.sizes());
    impl->set_indices_and_values_unsafe(result._indices(), result._values());
    impl->set_coalesced(result.is_coalesced());
  } else {
    auto [starts, places] = at::sparse_csr::getCompressedPlainIndices(result);
    at::sparse_csr::get_sparse_csr_impl(out)->set_member_tensors(starts, places, result.values(),
                                                                 result.sizes());
  }
}

}  // namespace ocl
