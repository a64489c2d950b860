// Eigenvalues of large Hermitian matrices: reflectors make them tridiagonal, and Cuppen's method
// divides and conquers those. The host never waits.
#include <ATen/ops/arange.h>

#include "engines/linalg/linalg.h"
#include "engines/matmul/gemm.h"
#include "runtime/tuning.h"

namespace ocl {
namespace {

using namespace linalg;

struct Reduced {
  at::Tensor reflectors, tau;  // for the rows from the second on
  at::Tensor bands;            // [batch, 2, n]: the diagonal, and the elements below it
};

// See kernels/linalg/tridiagonal.cl.
Reduced reduce_to_bands(const at::Tensor& given) {
  int64_t batch = given.size(0);
  int32_t n = to_int32(given.size(1));
  Variant variant = variant_for(given, n);
  if (variant.cpu_schedule && !given.is_complex()) variant.lanes = 8;
  variant.widen_vectors();
  // An odd number of cache lines, or a column's elements would evict each other.
  int32_t pitch = (ceil_div(n, 16) | 1) * 16;
  double loads = 1.0 * n * n * n;
  bool whole = variant.cpu_schedule
                   ? n <= 384 || batch >= static_cast<int64_t>(variant.device.properties.cores)
                   : loads <= kGroupLoads;
  whole = whole && choose(variant.device, "tridiagonal", {"whole", "by column"}, 0) == 0;
  int32_t rows_per_part = whole ? n : std::max<int64_t>(32, ceil_div(n, 64));

  at::Tensor a = given.new_zeros({batch, n, pitch}), tau = given.new_empty({batch, n});
  a.narrow(2, 0, n).copy_(given);
  at::Tensor work = given.new_zeros({batch, 1 + ceil_div(n, rows_per_part), pitch});
  at::Tensor bands = given.new_empty({batch, 2, n}, c10::toRealValueType(given.scalar_type()));
  auto reflect = [&](double cost, int32_t begin, int32_t end) {
    launch_for_each(variant, "linalg/tridiagonal.cl", "reflect_columns", cost, a, work, n, pitch,
                    rows_per_part, tau, bands, begin, end);
  };
  if (whole) reflect(loads, 0, n);
  for (int32_t k = 0; k < n && !whole; ++k) {
    int64_t rest = n - k - 1;
    reflect((8 + work.size(1)) * rest, k, k + 1);
    if (rest == 0) break;
    Extent vectors = ceil_div(n, variant.lanes) - (k + 1) / variant.lanes;
    Extent parts = ceil_div(rest, rows_per_part);
    int32_t items = to_int32(batch * parts.size * vectors.size);
    variant.work = kWorkPerLoad * 2 * batch * rest * rest;
    variant.launch("linalg/tridiagonal.cl", "update_columns", items, a, work, n, pitch,
                   rows_per_part, k, vectors, parts, items);
  }
  return {a.mT().slice(1, 1, n).slice(2, 0, n - 1), tau.slice(1, 0, n - 1), bands};
}

// See kernels/linalg/conquer.cl.
std::pair<at::Tensor, at::Tensor> conquer(const at::Tensor& bands, bool with_vectors) {
  constexpr int64_t kFields = 7;
  int64_t batch = bands.size(0), n = bands.size(2), leaves = power_of_two_from(n);
  Variant variant = variant_for(bands), summing = variant_for(bands);
  if (summing.cpu_schedule) summing.lanes = 8;
  variant.set("FIELDS", kFields), summing.set("FIELDS", kFields);
  at::Tensor numbers = bands.new_empty({batch, kFields, n});
  at::Tensor places = bands.new_empty({batch, kFields, n}, at::kInt);
  at::Tensor values = bands.new_empty({batch, n}), q = bands.new_ones({batch * leaves, 1, 1});
  for (int64_t merges = leaves / 2; merges > 0; merges /= 2) {
    int64_t slots = q.size(1), narrow = q.size(2), wide = ceil_div(n, merges);
    auto launch = [&](Variant& which, const char* name, int64_t each, const auto&... more) {
      int32_t items = to_int32(batch * each);
      which.work = kWorkPerLoad * 32.0 * batch * n * wide;
      which.launch("linalg/conquer.cl", name, items, numbers, places, values, Extent(each), items,
                   to_int32(n), to_int32(merges), to_int32(narrow), more...);
    };
    launch(variant, "deflate", merges, bands, q, to_int32(slots));
    launch(summing, "find_roots", n);
    launch(variant, "weigh_poles", n);
    if (merges == 1 && !with_vectors) return {values, {}};
    at::Tensor mixing = bands.new_zeros({q.size(0), narrow, wide});
    launch(variant, "make_vectors", n, mixing, to_int32(wide));
    at::Tensor merged = bands.new_empty({q.size(0), slots, wide});
    multiply(merged, q, mixing);
    q = merged.view({-1, 2 * slots, wide});
  }
  at::Tensor ends =
      at::arange(leaves - 1, (n + 1) * leaves - 1, leaves, places.options().dtype(at::kLong));
  return {values, q.index_select(1, ends.div_(n, "trunc"))};
}

}  // namespace

std::pair<at::Tensor, at::Tensor> linalg::eigh_by_tridiagonal(const at::Tensor& a,
                                                              bool with_vectors) {
  auto [reflectors, tau, bands] = reduce_to_bands(a);
  auto [values, vectors] = conquer(bands, with_vectors);
  if (!with_vectors) return {values, {}};
  vectors = vectors.to(a.scalar_type());
  apply_reflectors(reflectors, tau, vectors.slice(1, 1), /*adjoint=*/false);
  return {values, vectors};
}

}  // namespace ocl
