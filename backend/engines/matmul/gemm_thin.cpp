// Products too thin for tiles: many small ones, and those with one row for each of many channels,
// as in depthwise convolution.
#include <ATen/ops/empty.h>

#include "engines/matmul/gemm_problem.h"
#include "engines/reduce/reduce.h"

namespace ocl::gemm {
namespace {

constexpr int kSums = 8, kTapSums = 9;  // that a work-item of a depthwise kernel keeps
constexpr int kMostTaps = 256, kMostMasks = 4 * kMostTaps, kLongestRun = 112;

int64_t items_to_fill(const Variant& variant) {
  return variant.device.properties.cores * (variant.cpu_schedule ? 4 : 1024);
}

// Adds up [splits, taps, channels] into the product's result.
void merge_taps(const Product& product, const at::Tensor& partials) {
  at::DimVector sizes{1}, strides{0};
  for (auto dim = product.n.rbegin(); dim != product.n.rend(); ++dim) {
    sizes.push_back(dim->size);
    strides.push_back(dim->out);
  }
  sizes.push_back(product.batch.size);
  strides.push_back(product.batch.out);
  at::Tensor out =
      product.out.as_strided(sizes, strides, product.out.storage_offset() + product.out_origin);
  sizes[0] = partials.size(0);
  reduce({Reduction::sum}, {out}, {partials.view(sizes)}, partials.scalar_type());
}

}  // namespace

bool try_small(Call& call) {
  constexpr int kDeepest = 32;
  const Gemm& p = call.problem;
  bool cpu = on_cpu_schedule();
  if (!call.is_plain() || call.product.batch.size < 64 || p.k.size > kDeepest ||
      std::max(p.m.size, p.n.size) > (cpu ? 32 : 8)) {
    return false;
  }
  Variant variant = call.variant(1).set("DEEPEST", kDeepest);
  if (!cpu) variant.lanes = 1;
  if (p.n.size % 16 == 0) variant.widen_vectors();
  Extent columns = cpu ? 1 : p.n.size, rows = cpu ? 1 : p.m.size;
  int32_t items = to_int32(call.product.batch.size * rows.size * columns.size);
  call.launch(variant, "gemm/small.cl", "gemm_small", items, columns, rows, items);
  return true;
}

bool try_depthwise(Call& call) {
  const Gemm& p = call.problem;
  const Product& product = call.product;
  if (call.is_plain() || p.m.size != 1 || p.a.bounded || product.batch.size < 4 ||
      std::min(p.n.size, p.k.size) > kMostTaps || !product.alpha.equal(1)) {
    return false;
  }
  Variant variant = call.variant(4);
  if (!variant.cpu_schedule) variant.lanes = 1;
  bool across = p.b.batch_stride == 1;
  int32_t channels = to_int32(product.batch.size);
  int64_t vectors = ceil_div(channels, across ? variant.lanes : 1),
          pixels = across ? 1 : variant.lanes;
  variant.set("ACROSS", across);

  if (p.k.size <= p.n.size || product.addend.defined()) {
    if (p.k.size > kMostTaps || p.k.rank > 3 ||
        std::ranges::any_of(product.n, &Product::Dim::addend) || !product.beta.equal(1))
      return false;
    if (pixels > 1) {
      int32_t run = std::min(kLongestRun, kMostMasks / p.k.size / 4 * 4), block = 64;
      Extent runs(ceil_div(p.n.size, run * pixels));
      variant.set("MOST_MASKS", kMostMasks).set("LONGEST_RUN", kLongestRun);
      call.launch(variant, "gemm/depthwise.cl", "depthwise_planes",
                  to_int32(ceil_div(channels, block) * runs.size), channels, block, runs, run);
    } else {
      Extent blocks(ceil_div(vectors, kSums));
      int32_t items = to_int32(int64_t{blocks.size} * p.n.size);
      call.launch(variant.set("SUMS", kSums), "gemm/depthwise.cl", "depthwise", items, channels,
                  blocks, Extent(p.n.size), items);
    }
    return true;
  }
  variant.fit([&] {
    int32_t team = across ? 1 : variant.group();
    int64_t tap_groups = ceil_div(p.n.size, kTapSums);
    int64_t wanted = ceil_div(items_to_fill(variant), vectors * tap_groups * team);
    call.cut(
        1, p.n.size,
        team * pixels * std::clamp<int64_t>(ceil_div(p.k.size, wanted * team * pixels), 16, 512));
    call.partials =
        at::empty({p.splits.size, p.n.size, channels}, product.out.options().dtype(variant.math));
    int32_t teams = to_int32(p.splits.size * tap_groups * vectors);
    call.launch(variant.set("SUMS", kTapSums), "gemm/depthwise.cl", "depthwise_taps",
                int64_t{teams} * team, channels, Extent(vectors), Extent(tap_groups), teams, team);
  });
  merge_taps(product, call.partials);
  return true;
}

}  // namespace ocl::gemm
