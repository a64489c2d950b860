// Products under the gpu schedule: which tile, and how far to split k. See kernels/gemm/gpu.cl.
#include "engines/matmul/gemm_operands.h"
#include "runtime/tuning.h"

namespace ocl::gemm {
namespace {

using matrix::Recipe;

struct Tile {
  int64_t m, n, k, group;
  double speed;  // an estimate, from the multiplications for each read of local and global memory

  int64_t sums() const { return m * n / group; }
};

// For the recipes without matrix units. Their k counts steps.
constexpr Tile kLaneTiles[] = {
    {128, 128, 8, 256, 1.0}, {128, 128, 16, 256, 0.95}, {64, 128, 8, 128, 0.9},
    {128, 64, 8, 128, 0.9},  {64, 64, 8, 64, 0.6},      {64, 64, 16, 256, 0.62},
    {32, 32, 8, 64, 0.4},    {16, 32, 8, 32, 0.2},
};

constexpr Tile kUnitTiles[] = {
    {128, 256, 32, 256, 1.05}, {128, 128, 32, 128, 1.0}, {128, 128, 32, 256, 0.9},
    {128, 128, 16, 256, 0.75}, {64, 128, 32, 128, 0.8},  {128, 64, 32, 128, 0.8},
    {64, 64, 32, 128, 0.55},   {64, 64, 16, 128, 0.45},  {32, 64, 32, 64, 0.4},
    {16, 64, 32, 64, 0.25},    {32, 32, 16, 64, 0.2},
};

// More would leave a compute unit too few work-groups to hide each other's barriers.
constexpr int64_t kMostForTwoBuffers = 20 << 10;
// A split's depth is a multiple of every tile's, so that all tiles add in the same order.
constexpr int64_t kSplitStep = 32, kShortestSplit = 128;

// A typical core, in its cycles: the multiply-adds of its vector units, its share of the memory's
// bytes, and the cost of a launch. It needs so many work-items to hide their waits.
constexpr double kLanes = 128, kBytes = 6.4, kLaunch = 10'000, kFilling = 512;

// A tile that suits the device and the product.
struct Option {
  Tile tile;
  int64_t row_waves, column_units, buffers, registers;
  int64_t splits = 1;
  double time = 0;
};

// Shares a tile among the waves so that they read the least from local memory.
bool arrange_waves(Option& option, const Recipe& recipe) {
  const Tile& tile = option.tile;
  int64_t waves = tile.group / recipe.wave, least = INT64_MAX;
  for (int64_t down = 1; down <= waves; down *= 2) {
    int64_t rows = tile.n / 16 / down, columns = tile.m / recipe.unit_columns / (waves / down);
    int64_t reads = rows * recipe.left + columns * recipe.right;
    if (rows == 0 || columns == 0 || reads >= least || !recipe.allows_column_waves(waves / down))
      continue;
    least = reads;
    option.row_waves = down, option.column_units = columns;
  }
  return least != INT64_MAX;
}

// One product under one recipe.
class Tiled {
 public:
  Tiled(const Call& call, const Recipe& recipe)
      : call_(call),
        recipe_(recipe),
        operands_(call_, recipe),
        dtype_(call.product.a.tensor.scalar_type()),
        planes_(dtype_ == at::kFloat && recipe.uses_matrix_units() ? call.product.planes : 0),
        speed_(recipe.speed / (planes_ == 2 ? 3 : 1)) {}

  // Every tile that fits, with the splits of the quickest, which comes first.
  std::vector<Option> options() const {
    using Tiles = std::span<const Tile>;
    std::vector<Option> options;
    for (const Tile& tile : recipe_.uses_matrix_units() ? Tiles(kUnitTiles) : Tiles(kLaneTiles)) {
      if (auto option = fit(tile)) options.push_back(with_best_splits(*option));
    }
    if (options.empty())
      throw Unsupported("needs larger work-groups than " + device_.label + " has");
    int64_t splits = std::ranges::min(options, {}, &Option::time).splits;
    for (Option& option : options) option = with_splits(option, splits);
    std::ranges::stable_sort(options, {}, &Option::time);
    return options;
  }

  std::string key() const {
    const Gemm& p = call_.problem;
    auto way = [](const Loads& loads) { return loads.along_depth ? "k" : "o"; };
    return call_.kind() + " m" + size_class(p.m.size, {64, 512}) + " n" +
           size_class(call_.product.batch.size * p.n.size, {64, 512, 8192}) + " k" +
           size_class(p.k.size, {128, 4096}) + " along " + way(operands_.a) + way(operands_.b) +
           (planes_ == 2 ? " twice" : "") + recipe_.key_suffix();
  }

  std::string name_of(const Tile& tile) const {
    if (!recipe_.is_portable()) return size_name({tile.m, tile.n, tile.k, tile.group});
    int64_t side = std::sqrt(tile.sums());
    return size_name({tile.m, tile.n, tile.k, side, side});
  }

  void launch(const Option& option) const {
    Call call = call_;
    const Tile& tile = option.tile;
    const Gemm& p = call.problem;
    Variant variant = call.variant(call.is_plain() ? 1 : 4);
    std::string files = recipe_.define(variant, "gemm/gpu.cl");
    variant.fix_group(tile.group);
    variant.set("TILE_M", tile.m).set("TILE_N", tile.n).set("TILE_K", tile.k);
    variant.set("ROW_WAVES", option.row_waves).set("COLUMN_UNITS", option.column_units);
    variant.set("BUFFERS", option.buffers).want_many_registers(option.registers > 96);
    variant.set("RESULT_IN_RUNS", operands_.result_in_runs);
    variant.set("PADDED_K", p.k.padding > 0).set("PLANES", planes_);
    operands_.a.define(variant, "A"), operands_.b.define(variant, "B");
    int64_t tiles = call.cut(tile.m, tile.n, depth_of(option.splits));
    variant.work = work_of(tile, p.split_k) * tiles;
    call.with_splits([&] { call.launch(variant, files.c_str(), "gemm", tiles * tile.group); });
  }

 private:
  int64_t depth_of(int64_t splits) const {
    return round_up(ceil_div(call_.problem.k.size, splits), kSplitStep);
  }

  int64_t count_of(const Tile& tile) const {
    const Gemm& p = call_.problem;
    return call_.product.batch.size * ceil_div(p.m.size, tile.m) * ceil_div(p.n.size, tile.n);
  }

  // Matrix units are sure to reach only a part of their speed.
  double work_of(const Tile& tile, int64_t depth) const {
    return 1.0 * tile.m * tile.n * depth / (recipe_.emulated ? 1 : std::max(1.0, speed_ / 2));
  }

  std::optional<Option> fit(Tile tile) const {
    if (!recipe_.uses_matrix_units()) tile.k *= recipe_.step;
    if (planes_ == 2) {
      if (tile.k == 16 && tile.m * tile.n > 1024) return {};  // another becomes the same
      tile.k = 16;
    }
    Option option{tile};
    if (tile.group > device_.group_size || !arrange_waves(option, recipe_)) return {};

    int64_t size = c10::elementSize(dtype_), words = ceil_div(size, 4);
    option.registers = words * (tile.sums() + option.column_units * recipe_.right + recipe_.left) +
                       operands_.a.registers(ceil_div(tile.m * tile.k, tile.group), size) +
                       operands_.b.registers(ceil_div(tile.n * tile.k, tile.group), size) + 32;
    if (option.registers > recipe_.register_limit(device_) || (words > 1 && tile.sums() > 32))
      return {};

    at::ScalarType staged = planes_ ? at::kBFloat16 : dtype_;
    int64_t bytes = std::max(planes_, 1) * (recipe_.staged_bytes(tile.m, tile.k, staged) +
                                            recipe_.staged_bytes(tile.n, tile.k, staged));
    int64_t tables = call_.is_plain() ? 3 : 2 * tile.group + tile.m + tile.n + 1;
    if (call_.problem.k.padding) tables += tile.group / 4;
    int64_t room = recipe_.room(device_, tile.group) - tables * sizeof(cl_int4);
    if (bytes > room) return {};
    option.buffers = call_.is_plain() && 2 * bytes <= std::min(room, kMostForTwoBuffers) ? 2 : 1;
    return option;
  }

  // No work-group may outlast a watchdog.
  int64_t fewest_splits(const Tile& tile) const {
    return std::ceil(work_of_one(math_type(dtype_)) * work_of(tile, call_.problem.k.size) /
                     group_budget_of(device_.properties));
  }

  // The partial sums must fit in a buffer.
  int64_t most_splits() const {
    const Gemm& p = call_.problem;
    int64_t sums = call_.product.batch.size * p.m.size * round_up(p.n.size, 4);
    return std::max<int64_t>(1, workspace_cap() / (sums * c10::elementSize(math_type(dtype_))));
  }

  // Tries the splits that give each core one work-group, two, and so on.
  Option with_best_splits(const Option& option) const {
    int64_t most = most_splits(), fewest = std::min(fewest_splits(option.tile), most);
    most = std::min<int64_t>(most, call_.problem.k.size / kShortestSplit);
    Option best = with_splits(option, fewest);
    for (int64_t each : {1, 2, 3, 4, 6, 8}) {
      int64_t splits = each * device_.properties.cores / count_of(option.tile);
      if ((splits = std::min(splits, most)) <= fewest) continue;
      best = std::ranges::min(best, with_splits(option, splits), {}, &Option::time);
    }
    return best;
  }

  // Estimates the time, in cycles.
  Option with_splits(Option option, int64_t splits) const {
    const Tile& tile = option.tile;
    const Gemm& p = call_.problem;
    const Properties& device = device_.properties;
    double depth = depth_of(splits), batch = call_.product.batch.size;
    option.splits = splits = ceil_div(p.k.size, depth);
    double groups = count_of(tile) * splits, rounds = std::ceil(groups / device.cores);
    // Starting and storing a tile cost as much as some more depth.
    double arithmetic = groups * tile.m * tile.n * (depth / speed_ + 16) / (kLanes * tile.speed);
    // A convolution's taps read the same pixels, so the cache serves most of them.
    double memory = batch * (p.m.size + p.n.size) * p.k.size * c10::elementSize(dtype_) /
                    (call_.is_plain() ? kBytes : 4 * kBytes);
    double busy = std::min(1.0, std::sqrt(rounds * tile.group / kFilling));
    option.time = (std::max(arithmetic, memory) + 0.1 * arithmetic) / groups * rounds / busy;
    if (splits > 1)
      option.time += kLaunch + 4 * splits * batch * p.m.size * p.n.size / (kBytes * device.cores);
    if (int64_t needed = fewest_splits(tile); needed > splits + 1) option.time *= 1000 * needed;
    // Larger tiles would spill there, so only tuning chooses one.
    if (device.registers == Registers::scarce && tile.sums() > 16) option.time *= 1000;
    if (recipe_.name == "xmx8_unpaired" && !call_.is_plain() && tile.sums() > 64)
      option.time *= 1000;
    return option;
  }

  const Device& device_ = current_device();
  Call call_;
  const Recipe recipe_;
  const Operands operands_;
  const at::ScalarType dtype_;
  const int planes_;
  const double speed_;
};

void multiply_with(const Call& call, const Recipe& recipe) {
  Tiled tiled(call, recipe);
  std::vector<Option> options = tiled.options();
  std::vector<std::string> names;
  for (const Option& option : options) names.push_back(tiled.name_of(option.tile));
  // The driver may allow a tile's kernel fewer work-items than the tile has.
  for (size_t chosen = choose(current_device(), tiled.key(), names, 0);; chosen = 0) {
    try {
      return tiled.launch(options[chosen]);
    } catch (const Oversized&) {
      options.erase(options.begin() + chosen);
      if (options.empty()) throw;
    }
  }
}

// The dtype whose recipe multiplies fastest. Two planes take three products in place of one.
at::ScalarType multiplied_as(const Product& product) {
  at::ScalarType dtype = product.a.tensor.scalar_type();
  if (dtype != at::kFloat || !product.planes) return dtype;
  Recipe recipe = matrix::recipe_for(at::kBFloat16);
  return recipe.speed > (product.planes == 2 ? 4 : 1) ? at::kBFloat16 : dtype;
}

}  // namespace

void multiply_on_gpu(Call& call) {
  matrix::with_recipe(multiplied_as(call.product),
                      [&](const Recipe& recipe) { multiply_with(call, recipe); });
}

}  // namespace ocl::gemm
