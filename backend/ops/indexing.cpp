// Reading and writing tensors at the places that tensors of indices name.
#include "generated/indexing.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/IndexKernel.h>
#include <ATen/native/IndexingUtils.h>
#include <ATen/native/TensorAdvancedIndexing.h>
#include <ATen/native/TensorAdvancedIndexingUtils.h>
#include <ATen/ops/_index_put_impl_native.h>

#include "engines/reduce/indexing.h"

namespace ocl::ops {
namespace {

// The iterator's operands from the third on are the indices.
Places advanced(const at::TensorIteratorBase& iter, int view, List sizes, List byte_strides) {
  Places places{.view = iter.tensor(view), .sizes = at::DimVector(sizes), .wraps = true};
  for (int i = 2; i < iter.ntensors(); ++i) places.indices.push_back(iter.tensor(i).to(at::kLong));
  for (int64_t stride : byte_strides) places.strides.push_back(stride / iter.element_size(view));
  return places;
}

void index_kernel(at::TensorIteratorBase& iter, List sizes, List strides) {
  gather(iter.tensor(0), advanced(iter, 1, sizes, strides));
}

void index_put_kernel(at::TensorIterator& iter, List sizes, List strides, bool accumulate) {
  scatter(advanced(iter, 0, sizes, strides), iter.tensor(1),
          accumulate ? Combine::sum : Combine::any);
}

// PyTorch comes here to accumulate or to be deterministic, before it has arranged the indices.
void ordered_index_put_kernel(at::Tensor& self, const c10::List<std::optional<at::Tensor>>& given,
                              Tensor value, bool accumulate, bool) {
  at::native::checkIndexTensorTypes(given, /*allow_int=*/true);
  std::vector<at::Tensor> indices = at::native::expandTensors(self, given);
  try {
    indices = at::expand_outplace(indices);
  } catch (const c10::Error& error) {
    TORCH_CHECK_INDEX(false, "shape mismatch: indexing tensors could not be broadcast together. ",
                      error.what_without_backtrace());
  }
  indices.resize(self.dim());
  at::Tensor target = self;
  if (!at::native::hasContiguousSubspace(indices)) {
    std::tie(target, indices) = at::native::transposeToFront(self, indices);
  }
  // The indices' shape takes the place of the dimensions that they index.
  Places places{.wraps = true};
  at::DimVector sizes, strides;
  for (int64_t d = 0; d < target.dim(); ++d) {
    if (!indices[d].defined()) {
      sizes.push_back(target.size(d)), strides.push_back(target.stride(d));
      for (at::Tensor& index : places.indices) index = index.unsqueeze(-1);
      continue;
    }
    if (places.indices.empty()) {
      sizes.append(indices[d].sizes().begin(), indices[d].sizes().end());
      strides.resize(sizes.size());
    }
    places.indices.push_back(indices[d].to(self.device(), at::kLong));
    places.sizes.push_back(target.size(d)), places.strides.push_back(target.stride(d));
  }
  TORCH_CHECK(!places.indices.empty(), "index_put: expected at least one index tensor");
  TORCH_CHECK(at::is_expandable_to(value.sizes(), sizes), "shape mismatch: value tensor of shape ",
              value.sizes(), " cannot be broadcast to indexing result of shape ",
              at::IntArrayRef(sizes));
  TORCH_CHECK(value.dtype() == self.dtype(),
              "Index put requires the source and destination dtypes match, got ",
              self.scalar_type(), " for the destination and ", value.scalar_type(),
              " for the source.");
  places.view = Places::view_of(target, sizes, strides);
  scatter(places, value, accumulate ? Combine::sum : Combine::any);
}

void index_fill_kernel(at::TensorIterator& iter, int64_t, int64_t size, int64_t stride,
                       const at::Scalar& value) {
  const at::Tensor& view = iter.tensor(0);
  scatter({view, {iter.tensor(1)}, {size}, {stride}, /*wraps=*/true}, view.new_full({}, value));
}

void index_copy_kernel(at::TensorIterator& iter, int64_t, int64_t size, int64_t stride) {
  scatter({iter.tensor(0), {iter.tensor(1)}, {size}, {stride}}, iter.tensor(2));
}

Places flat(Tensor tensor, Tensor index) {
  Places places = Places::along(tensor.reshape(-1), 0, index);
  places.wraps = true;
  return places;
}

void take_kernel(at::TensorIterator& iter, const at::TensorBase& input) {
  gather(iter.tensor(0), flat(at::Tensor(input), iter.tensor(1)));
}

void put_kernel(at::TensorIterator& iter, const at::TensorBase& base, bool accumulate) {
  at::Tensor self(base), dense = self.contiguous();
  scatter(flat(dense, iter.tensor(1).reshape(-1)), iter.tensor(0).reshape(-1),
          accumulate ? Combine::sum : Combine::any);
  self.copy_(dense);
}

}  // namespace

at::Tensor index_select(Tensor self, int64_t dim, Tensor index) {
  dim = c10::maybe_wrap_dim(dim, self.dim());
  TORCH_CHECK_INDEX(index.dim() <= 1, "index_select(): Index is supposed to be a vector");
  check_index("index_select", index);
  TORCH_CHECK_INDEX(self.dim() > 0 || index.numel() == 1,
                    "index_select(): Index to scalar can have only 1 value, got ", index.numel(),
                    " value(s)");
  TORCH_CHECK_INDEX(Around(self, dim).length > 0 || index.numel() == 0,
                    "index_select(): self indexing axis dim should be positive");
  at::DimVector sizes(self.sizes());
  if (self.dim()) sizes[dim] = index.numel();
  at::Tensor out = new_tensor(sizes, self.scalar_type());
  if (out.numel()) gather(out, Places::slices(self, dim, index));
  return out;
}

// PyTorch would find a mask's places first, which waits for the device. It spares that only for a
// number on the CPU, and `x[mask] = 2.0` puts the number on any device but CUDA.
at::Tensor& _index_put_impl_(at::Tensor& self, const c10::List<std::optional<at::Tensor>>& indices,
                             Tensor value, bool accumulate, bool unsafe) {
  int64_t indexed = 0;
  for (std::optional<at::Tensor> index : indices)
    indexed += index && index->defined() ? std::max<int64_t>(index->dim(), 1) : 1;
  if (!accumulate && value.numel() == 1 && value.dim() <= 1 && value.device() == self.device() &&
      value.dtype() == self.dtype() && !indices.empty() && indexed <= self.dim() &&
      at::has_internal_overlap(self) != at::MemOverlap::Yes) {
    auto [has_mask, mask] = at::native::canDispatchToMaskedFill(self, indices, number(0));
    if (has_mask && mask.defined() && mask.scalar_type() == at::kBool) {
      auto apart = [&](Tensor t) { return t.is_alias_of(self) ? t.clone() : t; };
      return self.masked_fill_(apart(mask), apart(value).squeeze());
    }
  }
  return at::native::_index_put_impl_(self, indices, value, accumulate, unsafe);
}

void gather_out(Tensor self, int64_t dim, Tensor index, bool, Tensor out) {
  if (index.numel()) gather(out, Places::along(self, dim, index));
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(index_stub, &ocl::ops::index_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(index_put_stub, &ocl::ops::index_put_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(index_put_with_sort_stub, &ocl::ops::ordered_index_put_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(index_fill_stub, &ocl::ops::index_fill_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(index_copy_stub, &ocl::ops::index_copy_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(take_stub, &ocl::ops::take_kernel)
REGISTER_PRIVATEUSE1_DISPATCH(put_stub, &ocl::ops::put_kernel)
}  // namespace at::native
