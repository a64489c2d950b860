#include "engines/gemm_tiles.h"

namespace ocl {
namespace {

struct CpuBlocks {
  int64_t m, n, k, strip;

  size_t local_elements() const { return 8 * strip * k + n * k + m * n; }
};

constexpr CpuBlocks kCpuBlocks[] = {
    {264, 192, 256, 4}, {132, 128, 256, 4}, {96, 64, 128, 2}, {48, 48, 64, 1}, {12, 32, 32, 1}};

struct GpuTile {
  int64_t m, n, k, item_m, item_n;
  double speed;  // relative, from the multiplications for each read of local and global memory

  int64_t group() const { return m / item_m * (n / item_n); }
  size_t local_elements() const { return 2 * k * (m + n + 8); }
};

constexpr GpuTile kGpuTiles[] = {
    {128, 128, 8, 8, 8, 1.0}, {64, 128, 8, 8, 8, 0.9},  {128, 64, 8, 8, 8, 0.9},
    {64, 64, 8, 8, 8, 0.6},   {64, 64, 16, 4, 4, 0.62}, {32, 32, 8, 4, 4, 0.4},
    {16, 32, 8, 4, 4, 0.2},
};

int64_t tile_count(GemmShape shape, int64_t m, int64_t n) {
  return shape.batch * ceil_div(shape.m, m) * ceil_div(shape.n, n);
}

// The size of each of `pieces` equal pieces, in whole steps.
int64_t piece(int64_t size, int64_t pieces, int64_t step) {
  return round_up(ceil_div(size, pieces), step);
}

}  // namespace

GemmTiles cpu_tiles(Variant& variant, GemmShape shape) {
  size_t room = variant.device.properties.local_memory_size / c10::elementSize(variant.math);
  const CpuBlocks* blocks = kCpuBlocks;
  while (blocks->local_elements() > room && blocks + 1 != std::end(kCpuBlocks)) ++blocks;
  variant.set("BLOCK_M", blocks->m).set("BLOCK_N", blocks->n).set("BLOCK_K", blocks->k);
  variant.set("STRIP", blocks->strip);
  variant.set("LONGEST_BLOCK", std::max({blocks->m, blocks->n, blocks->k}));

  // Cuts further until the cores have even shares, or a share is too small to be worth it.
  int64_t units = variant.device.properties.compute_units;
  int64_t down = ceil_div(shape.m, blocks->m), across = ceil_div(shape.n, blocks->n), splits = 1;
  for (;;) {
    GemmTiles tiles{piece(shape.m, down, 6), piece(shape.n, across, 16), piece(shape.k, splits, 8),
                    blocks->local_elements()};
    int64_t count = tile_count(shape, tiles.m, tiles.n) * ceil_div(shape.k, tiles.k);
    bool even = 10 * count >= 9 * round_up(count, units);
    if (even || tiles.m * tiles.n * tiles.k < (1 << 19)) return tiles;
    if (tiles.k > 8 * std::max(tiles.m, tiles.n)) {
      ++splits;
    } else {
      ++(tiles.m > tiles.n ? down : across);
    }
  }
}

GemmTiles gpu_tiles(Variant& variant, GemmShape shape) {
  const Properties& properties = variant.device.properties;
  size_t element = c10::elementSize(variant.math);
  // Work-items that keep the device busy: a few waves on each compute unit.
  int64_t filling = 512 * properties.compute_units;
  const GpuTile* best = nullptr;
  int64_t best_splits = 1;
  double best_time = 0;
  for (const GpuTile& tile : kGpuTiles) {
    bool fits = tile.group() <= variant.device.group_size &&
                tile.local_elements() * element <= properties.local_memory_size &&
                tile.item_m * tile.item_n * element <= 256;
    if (!fits) continue;
    int64_t items = tile_count(shape, tile.m, tile.n) * tile.group();
    int64_t splits = std::max<int64_t>(1, std::min(filling / items, shape.k / 256));
    // A split pays for writing and merging its partial sums, as if it were this much deeper.
    int64_t depth = ceil_div(shape.k, splits) + (splits > 1 ? 64 : 16);
    double time = static_cast<double>(std::max(items * splits, filling)) * depth * tile.item_m *
                  tile.item_n / tile.speed;
    if (!best || time < best_time) best = &tile, best_splits = splits, best_time = time;
  }
  if (!best) throw Unsupported("needs larger work-groups than " + variant.device.label + " has");
  variant.group = best->group();
  variant.set("TILE_M", best->m).set("TILE_N", best->n).set("TILE_K", best->k);
  variant.set("ITEM_M", best->item_m).set("ITEM_N", best->item_n);
  return {best->m, best->n, piece(shape.k, best_splits, best->k)};
}

}  // namespace ocl
