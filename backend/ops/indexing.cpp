// Reading and writing tensors at the places that a tensor of indices names.
#include "generated/indexing.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include "ops/layout.h"

namespace ocl::ops {
namespace {

constexpr int kRank = 8;

// As in kernels/indexing.cl: the index tensor's dimensions, the last first.
struct Places {
  int64_t stride[kRank]
                [3];  // of the indexed tensor (0 in the indexed dimension), index, and values
  int64_t length, length_stride;
  Extent extent[kRank];
  uint32_t rank, count;
};

void check_index(const char* name, const at::Tensor& index) {
  TORCH_CHECK(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt, name,
              "(): Expected dtype int32 or int64 for index, but got ", index.scalar_type());
}

// Moves an element between `values` and the indexed tensor for each index.
void exchange(const char* kernel, const at::Tensor& indexed, int64_t dim, const at::Tensor& index,
              const at::Tensor& values) {
  if (index.dim() > kRank) throw Unsupported("has no OpenCL kernel for this many dimensions");
  dim = c10::maybe_wrap_dim(dim, indexed.dim());
  auto stride = [](const at::Tensor& tensor, int64_t d) {
    return d < tensor.dim() ? tensor.stride(d) : 0;
  };
  Places places{.length = indexed.dim() ? indexed.size(dim) : 1,
                .length_stride = stride(indexed, dim)};
  places.count = narrow(index.numel());
  for (int64_t d = index.dim() - 1; d >= 0; --d, ++places.rank) {
    places.extent[places.rank] = index.size(d);
    std::ranges::copy(
        std::array{d == dim ? 0 : stride(indexed, d), index.stride(d), stride(values, d)},
        places.stride[places.rank]);
  }
  Variant::scalar(bits_type(indexed.scalar_type()))
      .type("INDEX", index.scalar_type())
      .launch("indexing.cl", kernel, places.count, places, indexed, index, values, Faults{});
}

// Adds each row of `source` to the row of the contiguous `sums` that its index names.
void add_rows(const at::Tensor& sums, int64_t dim, const at::Tensor& index,
              const at::Tensor& source, const at::Scalar& alpha, int64_t skipped = INT64_MIN) {
  Around shape(sums, dim);
  Variant variant(source.scalar_type());
  // Each owner scans all the indices, so there are only enough owners to fill the device.
  int64_t run = variant.cpu_schedule ? std::max<int64_t>(shape.inner, 1) : variant.lanes;
  int64_t runs = ceil_div(shape.inner, run), lines = std::max<int64_t>(shape.outer * runs, 1);
  int64_t wanted = variant.device.properties.compute_units * (variant.cpu_schedule ? 2 : 1024);
  int64_t owners =
      power_of_two_from(std::clamp<int64_t>(wanted / lines, 1, std::max<int64_t>(shape.length, 1)));
  int32_t items = source.numel() ? narrow(lines * owners) : 0;
  variant.type("INDEX", index.scalar_type())
      .launch("indexing.cl", "add_rows", items, sums, index.contiguous(), source.contiguous(),
              alpha, index.numel(), shape.length, shape.inner, skipped, run, Extent(runs),
              Extent(owners), items, Faults{});
}

}  // namespace

at::Tensor index_select(const at::Tensor& self, int64_t dim, const at::Tensor& index) {
  dim = c10::maybe_wrap_dim(dim, self.dim());
  TORCH_CHECK_INDEX(index.dim() <= 1, "index_select(): Index is supposed to be a vector");
  check_index("index_select", index);
  TORCH_CHECK_INDEX(self.dim() > 0 || index.numel() == 1,
                    "index_select(): Index to scalar can have only 1 value, got ", index.numel(),
                    " value(s)");
  at::DimVector sizes(self.sizes());
  if (self.dim()) sizes[dim] = index.numel();
  at::Tensor out = new_tensor(sizes, self.scalar_type());
  Around shape(self, dim);
  TORCH_CHECK_INDEX(shape.length > 0 || index.numel() == 0,
                    "index_select(): self indexing axis dim should be positive");
  if (out.numel() == 0) return out;
  at::Tensor source = self.reshape({shape.outer, shape.length, shape.inner});
  Variant variant(bits_type(self.scalar_type()));
  int64_t run = variant.cpu_schedule ? 4096 : variant.lanes, runs = ceil_div(shape.inner, run);
  int32_t items = narrow(shape.outer * index.numel() * runs);
  variant.type("INDEX", index.scalar_type())
      .launch("indexing.cl", "select_rows", items, out, index.contiguous(), source,
              source.stride(0), source.stride(1), source.stride(2), shape.length, shape.inner, run,
              Extent(runs), Extent(index.numel()), items, Faults{});
  return out;
}

void index_add_out(const at::Tensor& self, int64_t dim, const at::Tensor& index,
                   const at::Tensor& source, const at::Scalar& alpha, const at::Tensor& out) {
  at::ScalarType math = math_type(self.scalar_type());
  bool direct = out.is_contiguous() && out.scalar_type() == math;
  at::Tensor sums = direct ? out : new_tensor(out.sizes(), math);
  add_rows(sums.copy_(self), dim, index, source, alpha);
  if (!direct) out.copy_(sums);
}

at::Tensor embedding_dense_backward(const at::Tensor& grad, const at::Tensor& indices, int64_t rows,
                                    int64_t padding_idx, bool scale_by_frequency) {
  check_index("embedding_backward", indices);
  auto options = grad.options().dtype(math_type(floating(grad.scalar_type())));
  at::Tensor sums = at::zeros({rows, grad.size(-1)}, options);
  add_rows(sums, 0, indices, grad.reshape({indices.numel(), grad.size(-1)}), 1, padding_idx);
  if (scale_by_frequency) {
    at::Tensor counts = at::zeros({rows, 1}, options);
    add_rows(counts, 0, indices, at::ones({indices.numel(), 1}, options), 1, padding_idx);
    sums.div_(counts.clamp_min_(1));
  }
  return sums.to(grad.scalar_type());
}

at::Tensor& embedding_renorm_(at::Tensor& self, const at::Tensor& indices, double max_norm,
                              double p) {
  TORCH_CHECK(self.dim() == 2, "embedding_renorm_: expected a 2-dimensional weight, but got ",
              self.dim());
  at::Tensor wanted = indices.reshape(-1), rows = self.index_select(0, wanted);
  at::Tensor norms = at::linalg_vector_norm(rows, p, 1, /*keepdim=*/true);
  at::Tensor scales = norms.add(1e-7).reciprocal_().mul_(max_norm).where(norms.gt(max_norm), 1);
  // A repeated index writes the same row each time.
  return self.scatter_(0, wanted.unsqueeze(1).expand_as(rows), rows.mul_(scales));
}

void gather_out(const at::Tensor& self, int64_t dim, const at::Tensor& index, bool,
                const at::Tensor& out) {
  if (index.numel()) exchange("gather", self, dim, index, out);
}

void scatter_src_out(const at::Tensor& self, int64_t dim, const at::Tensor& index,
                     const at::Tensor& src, const at::Tensor& out) {
  out.copy_(self);
  if (index.numel()) exchange("scatter", out, dim, index, src);
}

void scatter_value_out(const at::Tensor& self, int64_t dim, const at::Tensor& index,
                       const at::Scalar& value, const at::Tensor& out) {
  scatter_src_out(self, dim, index, self.new_full({}, value), out);
}

}  // namespace ocl::ops
