#include "device/sparse.h"

#include <ATen/SparseCsrTensorUtils.h>
#include <ATen/native/SparseTensorUtils.h>

namespace ocl {

bool is_any_sparse(const at::Tensor& tensor) {
  return tensor.is_sparse() || at::sparse_csr::is_sparse_compressed(tensor);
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
