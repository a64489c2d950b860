// Running sums, products and extremes.
#include "generated/scan.h"

#include <ATen/native/ReduceOps.h>

#include "engines/reduce/reduce.h"

namespace ocl::ops {
namespace {

void run_scan(Scan kind, Tensor out, Tensor self, int64_t dim, Tensor indices = {}) {
  Around shape(self, dim);
  auto lines = [&](Tensor tensor) { return tensor.view({shape.outer, shape.length, shape.inner}); };
  fill_contiguous(out, [&](Tensor values) {
    if (!indices.defined()) return scan(kind, lines(values), lines(self.contiguous()));
    fill_contiguous(indices, [&](Tensor places) {
      scan(kind, lines(values), lines(self.contiguous()), lines(places));
    });
  });
}

template <Scan kind>
void scan_kernel(Tensor out, Tensor self, int64_t dim) {
  run_scan(kind, out, self, dim);
}

}  // namespace

at::Tensor _logcumsumexp(Tensor self, int64_t dim) {
  at::Tensor out = new_tensor(self.sizes(), self.scalar_type());
  run_scan(Scan::log_sum_exp, out, self, dim);
  return out;
}

void _cummax_helper(Tensor self, at::Tensor& values, at::Tensor& indices, int64_t dim) {
  run_scan(Scan::max, values, self, dim, indices);
}

void _cummin_helper(Tensor self, at::Tensor& values, at::Tensor& indices, int64_t dim) {
  run_scan(Scan::min, values, self, dim, indices);
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(cumsum_stub, &ocl::ops::scan_kernel<ocl::Scan::sum>)
REGISTER_PRIVATEUSE1_DISPATCH(cumprod_stub, &ocl::ops::scan_kernel<ocl::Scan::product>)
}  // namespace at::native
