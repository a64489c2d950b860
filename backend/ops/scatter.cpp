// Scattering, with or without a reduction, and the gradients of embeddings.
#include "generated/scatter.h"

#include <ATen/native/TensorAdvancedIndexing.h>
#include <ATen/ops/linalg_vector_norm.h>

#include "engines/reduce/indexing.h"

namespace ocl::ops {
namespace {

using at::native::ReductionType;

Combine combine_for(ReductionType reduction) {
  return reduction == ReductionType::PROD  ? Combine::product
         : reduction == ReductionType::MAX ? Combine::max
         : reduction == ReductionType::MIN ? Combine::min
                                           : Combine::sum;
}

// The source may be larger than the index.
void scatter_with(Combine combine, Tensor self, int64_t dim, Tensor index, Tensor source) {
  if (index.numel() == 0) return;
  at::DimVector strides(source.strides());
  strides.resize(index.dim());
  scatter(Places::along(self, dim, index), source.as_strided(index.sizes(), strides), combine);
}

template <Combine combine>
void tensor_kernel(Tensor self, int64_t dim, Tensor index, Tensor source) {
  scatter_with(combine, self, dim, index, source);
}

void fill_kernel(Tensor self, int64_t dim, Tensor index, const at::Scalar& value) {
  scatter_with(Combine::any, self, dim, index, self.new_full({}, value));
}

void reduce_kernel(Tensor self, int64_t dim, Tensor index, Tensor source,
                   const ReductionType& how) {
  scatter_with(combine_for(how), self, dim, index, source);
}

void reduce_number_kernel(Tensor self, int64_t dim, Tensor index, const at::Scalar& value,
                          const ReductionType& how) {
  reduce_kernel(self, dim, index, self.new_full({}, value), how);
}

}  // namespace

void index_add_out(Tensor self, int64_t dim, Tensor index, Tensor source, const at::Scalar& alpha,
                   Tensor out) {
  Variant::any(self.scalar_type());  // it refuses before anything changes
  at::Tensor terms = alpha.equal(1) ? source : source.mul(source.new_full({}, alpha));
  scatter(Places::slices(out.copy_(self), dim, index), terms, Combine::sum);
}

void index_reduce_out(Tensor self, int64_t dim, Tensor index, Tensor source, std::string_view name,
                      bool include_self, Tensor out) {
  ReductionType how = at::native::get_reduction_enum(name);
  Variant::any(self.scalar_type());
  Places places = Places::slices(out.copy_(self), dim, index);
  // Any one of an extreme's own terms serves as its start.
  if (!include_self) {
    scatter(places, combine_for(how) >= Combine::max
                        ? source
                        : self.new_full({}, how == ReductionType::PROD));
  }
  scatter(places, source, combine_for(how));
  if (how != ReductionType::MEAN) return;
  at::DimVector sizes(out.dim(), 1);
  if (out.dim()) sizes[c10::maybe_wrap_dim(dim, out.dim())] = out.size(dim);
  at::Tensor counts = out.new_full(sizes, include_self, at::kLong);
  scatter(Places::slices(counts, dim, index), counts.new_ones({}), Combine::sum);
  counts.clamp_min_(1);
  at::isIntegralType(out.scalar_type(), /*includeBool=*/true) ? out.div_(counts, "floor")
                                                              : out.div_(counts);
}

at::Tensor embedding_dense_backward(Tensor grad, Tensor indices, int64_t rows, int64_t padding_idx,
                                    bool scale_by_frequency) {
  check_index("embedding_backward", indices);
  at::ScalarType math = math_type(floating(grad.scalar_type()));
  bool widens = rows * grad.size(-1) * c10::elementSize(math) <= largest_wide_copy();
  at::Tensor sums = grad.new_zeros({rows, grad.size(-1)}, widens ? math : grad.scalar_type());
  at::Tensor index = indices.reshape(-1);
  scatter(Places::slices(sums, 0, index), grad.reshape({index.numel(), grad.size(-1)}),
          Combine::sum);
  if (padding_idx >= 0 && padding_idx < rows) sums[padding_idx].zero_();
  if (scale_by_frequency) {
    at::Tensor counts = sums.new_zeros({rows, 1}, math);
    scatter(Places::slices(counts, 0, index), counts.new_ones({}), Combine::sum);
    sums.div_(counts.clamp_min_(1));
  }
  return sums.to(grad.scalar_type());
}

at::Tensor& embedding_renorm_(at::Tensor& self, Tensor indices, double max_norm, double p) {
  TORCH_CHECK(self.dim() == 2, "embedding_renorm_: expected a 2-dimensional weight, but got ",
              self.dim());
  at::Tensor wanted = indices.reshape(-1), rows = self.index_select(0, wanted);
  at::Tensor norms = at::linalg_vector_norm(rows, p, 1, /*keepdim=*/true);
  // x * limit / (norm + 1e-7). Rounding would lose the 1e-7, which keeps the row within the limit.
  static constexpr Pointwise shrink{
      .inputs = "x norm",
      .scalars = "limit",
      .floating =
          "vec padded = norm + K(1e-7), scale = limit / padded;"
          "vec rest = fma(-scale, padded, (vec)limit) - scale * (K(1e-7) - (padded - norm));"
          "out = norm > limit ? fma(x, scale, isinf(norm) ? (vec)0 : x * (rest / padded)) : x;"};
  map(shrink, {rows}, {rows, norms}, {max_norm});
  // A repeated index writes the same row each time.
  return self.scatter_(0, wanted.unsqueeze(1).expand_as(rows), rows);
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(scatter_stub, &ocl::ops::tensor_kernel<ocl::Combine::any>)
REGISTER_PRIVATEUSE1_DISPATCH(scatter_add_stub, &ocl::ops::tensor_kernel<ocl::Combine::sum>)
REGISTER_PRIVATEUSE1_DISPATCH(scatter_fill_stub, &ocl::ops::fill_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(scatter_reduce_stub, &ocl::ops::reduce_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(scatter_reduce_two_stub, &ocl::ops::reduce_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(scatter_scalar_reduce_stub, &ocl::ops::reduce_number_kernel)
}  // namespace at::native
