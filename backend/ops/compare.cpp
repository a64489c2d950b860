// Clamping, selecting and comparing whole tensors; elementwise comparisons are in table.yaml.
#include "generated/compare.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/TensorCompare.h>
#include <ATen/ops/result_type.h>

namespace ocl::ops {
namespace {

constexpr Pointwise kWhere{
    .inputs = "condition a b", .code = "is_zero(condition) ? b : a", .bitwise = true};

// Raises if the bound does not fit an integer dtype, as PyTorch does.
at::Scalar bound(const at::Scalar& value, const at::TensorIteratorBase& iter) {
  if (!at::isIntegralType(iter.common_dtype(), /*includeBool=*/false)) return value;
  return at::detail::scalar_tensor_static(value, iter.common_dtype(), at::kCPU).item();
}

// For a few values to test against; PyTorch sorts when there are more.
void isin_kernel(Tensor elements, Tensor tests, bool invert, Tensor out) {
  at::ScalarType dtype = at::result_type(elements, tests);
  need_workspace(elements.numel() * std::max<int64_t>(tests.numel(), c10::elementSize(dtype)));
  at::Tensor found = elements.to(dtype).unsqueeze(-1).eq(tests.to(dtype).reshape(-1)).any(-1);
  out.copy_(invert ? found.logical_not_() : found);
}

void where_kernel(at::TensorIterator& iter) { run(kWhere, iter); }

}  // namespace

void clamp_min_out(at::TensorIteratorBase& iter, Tensor, const at::Scalar& min, Tensor) {
  static constexpr Pointwise op{.inputs = "x", .scalars = "low", .code = "maximum(x, low)"};
  run(op, iter, {bound(min, iter)});
}

void clamp_max_out(at::TensorIteratorBase& iter, Tensor, const at::Scalar& max, Tensor) {
  static constexpr Pointwise op{.inputs = "x", .scalars = "high", .code = "minimum(x, high)"};
  run(op, iter, {bound(max, iter)});
}

void clamp_out(at::TensorIteratorBase& iter, Tensor self, const std::optional<at::Scalar>& min,
               const std::optional<at::Scalar>& max, Tensor out) {
  static constexpr Pointwise op{
      .inputs = "x", .scalars = "low high", .code = "minimum(maximum(x, low), high)"};
  if (!max) return clamp_min_out(iter, self, *min, out);
  if (!min) return clamp_max_out(iter, self, *max, out);
  run(op, iter, {bound(*min, iter), bound(*max, iter)});
}

void clamp_Tensor_out(at::TensorIteratorBase& iter, Tensor, Optional min, Optional, Tensor) {
  static constexpr Pointwise both{.inputs = "x low high", .code = "minimum(maximum(x, low), high)"};
  static constexpr Pointwise below{.inputs = "x low", .code = "maximum(x, low)"};
  static constexpr Pointwise above{.inputs = "x high", .code = "minimum(x, high)"};
  run(iter.ninputs() == 3 ? both : is_given(min) ? below : above, iter);
}

at::Tensor& masked_fill__Tensor(at::Tensor& self, Tensor mask, Tensor value) {
  TORCH_CHECK(value.dim() == 0,
              "masked_fill_ only supports a 0-dimensional value tensor, but got tensor with ",
              value.dim(), " dimension(s).");
  TORCH_CHECK(mask.scalar_type() == at::kBool,
              "masked_fill_ only supports boolean masks, but got mask with dtype ", mask.dtype());
  if (value.is_complex() && !self.is_complex())
    return masked_fill__Scalar(self, mask, value.item());
  Devices("masked_fill_").add("self", self).add("mask", mask);
  at::assert_no_partial_overlap(self, mask);
  at::Tensor target = self, wanted = *at::expand_inplace(self, mask, "masked_fill_");
  if (at::has_internal_overlap(self) == at::MemOverlap::Yes) {
    TORCH_WARN("masked_fill_ on expanded tensors is deprecated. clone() the tensor first.");
    // An element is filled if any of its copies is.
    for (int64_t d = 0; d < self.dim(); ++d) {
      if (self.stride(d) != 0 || self.size(d) <= 1) continue;
      target = target.narrow(d, 0, 1), wanted = wanted.any(d, /*keepdim=*/true);
    }
  }
  map(kWhere, {target}, {wanted, value.to(self.scalar_type()), target});
  return self;
}

at::Tensor& masked_fill__Scalar(at::Tensor& self, Tensor mask, const at::Scalar& value) {
  return masked_fill__Tensor(self, mask,
                             at::detail::scalar_tensor_static(value, self.scalar_type(), at::kCPU));
}

bool equal(Tensor self, Tensor other) {
  return self.sizes() == other.sizes() && self.eq(other).all().item<bool>();
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(where_kernel, &ocl::ops::where_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(isin_default_stub, &ocl::ops::isin_kernel)
}  // namespace at::native
