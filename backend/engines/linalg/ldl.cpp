// The LDL factorisation, and solving with it; see kernels/linalg/ldl.cl.
#include <ATen/ops/imag.h>

#include "engines/linalg/linalg.h"
#include "runtime/tuning.h"

namespace ocl {

using namespace linalg;

void factor_ldl(const at::Tensor& a, const at::Tensor& pivots, const at::Tensor& info,
                bool hermitian) {
  int32_t n = to_int32(a.size(1));
  Variant variant = variant_for(a, n);
  at::Tensor below = a.tril(-1);
  a.tril_().add_(hermitian ? below.mH() : below.mT());
  if (hermitian && a.is_complex()) at::imag(a.diagonal(0, 1, 2)).zero_();
  info.zero_(), pivots.zero_();
  auto eliminate = [&](double loads, int32_t begin, int32_t end, const at::Tensor& sizes) {
    launch_for_each(variant, "linalg/ldl.cl", "factor_ldl", loads, a, shape_of(a), pivots, info,
                    sizes, hermitian, begin, end);
  };
  // One launch, or two for each column, which use the whole device.
  double loads = 1.0 * n * n * n;
  if (variant.cpu_schedule ||
      (loads <= kGroupLoads && choose(variant.device, "ldl", {"whole", "by column"}, 0) == 0)) {
    eliminate(loads, 0, n, {});
  } else {
    at::Tensor sizes = info.new_empty(info.sizes());
    for (int32_t k = 0; k < n; ++k) {
      int64_t rest = n - k - 1;
      eliminate(8 * rest, k, k + 1, sizes);
      variant.launch("linalg/ldl.cl", "update_ldl", a.size(0) * rest * rest, a, shape_of(a), sizes,
                     hermitian, k, a.size(0));
    }
  }
  a.tril_();
}

void solve_ldl(const at::Tensor& a, const at::Tensor& pivots, const at::Tensor& b, bool hermitian) {
  int32_t items = to_int32(b.size(0) * b.size(2)), n = to_int32(a.size(1));
  if (n == 0) return;
  Variant variant = variant_for(b);
  int32_t steps = variant.cpu_schedule ? 2 * n : std::max<int64_t>(kItemLoads / n, 1);
  variant.work = kWorkPerLoad * items * n * std::min(steps, 2 * n);
  for (int32_t begin = 0; begin < 2 * n; begin += steps) {
    variant.launch("linalg/ldl.cl", "solve_ldl", items, a, shape_of(a), b, shape_of(b), pivots,
                   items, hermitian, begin, begin + steps, Faults{});
  }
}

}  // namespace ocl
