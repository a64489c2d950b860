#include "engines/sort.h"

namespace ocl {
namespace {

// A tile of the cpu schedule stays in the cache; a group of the gpu schedule has 16 KiB for its
// own.
constexpr int64_t kCpuTile = 1 << 16, kGpuTile = 1024;

}  // namespace

std::pair<at::Tensor, at::Tensor> sorted(const at::Tensor& rows, bool descending, int64_t keep) {
  Variant variant(rows.scalar_type());
  variant.lanes = 1;
  int64_t count = rows.size(0);
  int32_t length = narrow(rows.size(1)), kept = keep;
  at::Tensor values = rows.new_empty({count, keep});
  at::Tensor indices = rows.new_empty({count, keep}, at::kLong);
  if (values.numel() == 0) return {values, indices};

  // Each pass reads one half of these, and writes the other.
  at::Tensor keys = rows.new_empty({2, count, length}, bits_type(variant.math));
  at::Tensor places = rows.new_empty({2, count, length}, at::kInt);
  int64_t tile = std::min<int64_t>(kGpuTile, 4 * variant.group);
  int64_t width = std::min(power_of_two_from(length), variant.cpu_schedule ? kCpuTile : tile);
  int64_t tiles = ceil_div(length, width), per_group = tile / width;
  if (variant.cpu_schedule) per_group = ceil_div(1024, width);
  variant.set("TILE", tile)
      .launch(variant.cpu_schedule ? "sort/cpu.cl" : "sort/gpu.cl", "sort_tiles",
              ceil_div(count * tiles, per_group) * variant.group, keys[0], places[0], keys[1],
              places[1], rows, length, kept, narrow(width), Extent(tiles), narrow(count * tiles),
              narrow(per_group), descending);

  int from = 0;
  for (int32_t run = variant.cpu_schedule ? 1 << 14 : 8; width < length; width *= 2, from ^= 1) {
    Extent runs = ceil_div(std::min(2 * width, keep), run), pairs = ceil_div(length, 2 * width);
    int32_t items = narrow(count * pairs.size * runs.size);
    variant.launch("sort/merge.cl", "merge", items, keys[from ^ 1], places[from ^ 1], keys[from],
                   places[from], length, kept, narrow(width), run, runs, pairs, items);
  }
  Variant::scalar(bits_type(rows.scalar_type()))
      .launch("sort/merge.cl", "deliver", values.numel(), values, indices, rows, places[from],
              length, Extent(keep), narrow(values.numel()));
  return {values, indices};
}

}  // namespace ocl
