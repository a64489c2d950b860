// The one dispatch stub that PyTorch's functions for sparse tensors call.
#include "generated/sparse.h"

#include <ATen/native/DispatchStub.h>

namespace ocl::ops {
namespace {

// Each entry's position among those of a contiguous tensor.
at::Tensor flatten_indices(Tensor indices, List sizes) {
  at::Tensor keys = indices[0].clone();
  for (int64_t d = 1; d < indices.size(0); ++d) keys = indices[d].add(keys, sizes[d]);
  return keys;
}

}  // namespace
}  // namespace ocl::ops

namespace at::native {

// PyTorch exports the stub, but does not install its header.
using flatten_indices_fn = Tensor (*)(const Tensor& indices, IntArrayRef sizes);
DECLARE_DISPATCH(flatten_indices_fn, flatten_indices_stub)
REGISTER_PRIVATEUSE1_DISPATCH(flatten_indices_stub, &ocl::ops::flatten_indices)

}  // namespace at::native
