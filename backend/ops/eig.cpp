// The stubs behind torch.linalg.eig, which keep to LAPACK's storage for real matrices.
#include "generated/eig.h"

#include <ATen/native/BatchLinearAlgebra.h>

#include "engines/linalg/linalg.h"

namespace ocl::ops {
namespace {

// A real matrix's `values` are all the real parts, and then the imaginary ones.
void eig_kernel(at::Tensor& values, at::Tensor& vectors, at::Tensor& infos, Tensor given,
                bool with_vectors) {
  if (given.numel() == 0) return;
  // PyTorch checks this only if the vectors are wanted.
  TORCH_CHECK(with_vectors || given.isfinite().all().item<bool>(),
              "torch.linalg.eigvals: input tensor should not contain infs or NaNs.");
  int64_t n = given.size(-1);
  at::Tensor a = given.reshape({-1, n, n}), info = a.new_empty({a.size(0)}, at::kInt);
  auto [w, v] = eig(a, with_vectors, info);
  values.copy_((a.is_complex() ? w : at::view_as_real(w).mT()).reshape(values.sizes()));
  if (with_vectors) vectors.copy_(v.view(vectors.sizes()));
  infos.copy_(info.view(infos.sizes()));
}

// The columns of a conjugate pair hold the real and the imaginary part of the first one's vector.
void unpack_kernel(Tensor vectors, Tensor values, Tensor packed) {
  static constexpr Pointwise unpack{
      .inputs = "side before own after",
      .outputs = "re im",
      .floating =
          "re = side < 0 ? before : own; im = side < 0 ? -own : side > 0 ? after : (vec)0;"};
  map(unpack, {part(vectors, 0), part(vectors, 1)},
      {part(values, 1).unsqueeze(-2), packed.roll(1, -1), packed, packed.roll(-1, -1)});
}

}  // namespace
}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(linalg_eig_stub, &ocl::ops::eig_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(linalg_eig_make_complex_eigenvectors_stub, &ocl::ops::unpack_kernel)
}  // namespace at::native
