// Sorting and top-k. Both are always stable.
#include "generated/sort.h"

#include "engines/reduce/reduce.h"

namespace ocl::ops {
namespace {

void sort_into(Tensor self, int64_t dim, bool descending, Tensor values, Tensor indices) {
  if (values.numel() == 0) return;
  int64_t length = Around(self, dim).length, keep = Around(values, dim).length;
  at::Tensor rows = self.transpose(dim, -1).contiguous().view({-1, length});
  auto [ordered, places] = sorted(rows, descending, keep);
  for (auto [out, result] : {std::pair{&values, &ordered}, {&indices, &places}}) {
    at::Tensor turned = out->transpose(dim, -1);
    turned.copy_(result->view(turned.sizes()));
  }
}

}  // namespace

void sort_values_stable(Tensor self, std::optional<bool>, int64_t dim, bool descending,
                        Tensor values, Tensor indices) {
  sort_into(self, dim, descending, values, indices);
}

void topk_values(Tensor self, int64_t, int64_t dim, bool largest, bool, Tensor values,
                 Tensor indices) {
  sort_into(self, dim, largest, values, indices);
}

}  // namespace ocl::ops
