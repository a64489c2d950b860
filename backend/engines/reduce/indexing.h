// The indexing engine: moves elements from and to the places that tensors of indices name. An index
// out of range is skipped, and reported at the next synchronisation.
#pragma once

#include "launch/variant.h"

namespace ocl {

// Element p is at view[p] + the sum over i of indices[i][p] * strides[i]. The view and the indices,
// which are all int32 or all int64, broadcast to the values.
struct Places {
  at::Tensor view;
  c10::SmallVector<at::Tensor, 2> indices;
  at::DimVector sizes, strides;  // of the indexed dimensions
  bool wraps = false;            // whether a negative index counts from the end

  // Like as_strided(), which would refuse a tensor of no elements before any index is reported.
  static at::Tensor view_of(const at::Tensor& tensor, at::IntArrayRef sizes,
                            at::IntArrayRef strides);

  // As in torch.gather: `index` has the tensor's rank, and replaces one coordinate.
  static Places along(const at::Tensor& tensor, int64_t dim, const at::Tensor& index);

  // As in torch.index_select: a vector of indices picks whole slices.
  static Places slices(const at::Tensor& tensor, int64_t dim, const at::Tensor& index);
};

// What becomes of values that meet at one place. All but `any` repeat bit for bit; `any` keeps the
// last under torch.use_deterministic_algorithms.
enum class Combine { any, sum, product, max, min };

// The most bytes of float32 that a half tensor's sums are kept in; larger ones are summed in place.
int64_t largest_wide_copy();

void gather(const at::Tensor& values, const Places& from);
void scatter(const Places& to, const at::Tensor& values, Combine combine = Combine::any);

}  // namespace ocl
