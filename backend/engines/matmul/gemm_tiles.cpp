#include "engines/matmul/gemm_tiles.h"

#include <c10/util/hash.h>

#include "runtime/tuning.h"

namespace ocl::gemm {
namespace {

using matrix::Recipe;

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

constexpr double kSplitting = 3;         // the instructions that make one plane of a float
constexpr int kSpareRegisters = 24;      // by which an estimate may be too high
constexpr int64_t kUsualRegisters = 96;  // beyond which a kernel asks for more, where it can

// A typical core, in its cycles: the multiply-adds of its vector units, its share of the memory's
// bytes, and the cost of a launch. It needs so many work-items to hide their waits.
constexpr double kLanes = 128, kBytes = 6.4, kLaunch = 10'000, kFilling = 512;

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

// Whether each tile of a call that has been cut is whole runs of a dense result's finished rows.
bool can_take_moments(const Call& call) {
  const Gemm& p = call.problem;
  int64_t dense = 1;
  for (const Product::Dims* dims : {&call.product.n, &call.product.m}) {
    for (const Product::Dim& dim : *dims) {
      if (dim.out != std::exchange(dense, dense * dim.size)) return false;
    }
  }
  return p.n.size == call.moments.size(2) && p.m.size == call.moments.size(0) * MOMENT_ROWS &&
         p.tile_m % MOMENT_ROWS == 0 && p.splits.size == 1;
}

}  // namespace

Tiles::Tiles(const Call& call, const Recipe& recipe, const Form& form)
    : call_(call),
      recipe_(recipe),
      form_(form),
      dtype_(call.product.a.tensor.scalar_type()),
      planes_(dtype_ == at::kFloat && recipe.uses_matrix_units() ? call.product.planes : 0),
      speed_(recipe.speed / (planes_ == 2 ? 3 : 1)) {}

std::vector<Option> Tiles::options() const {
  std::vector<Option> all = options(1);
  if (all.empty()) throw Unsupported("needs larger work-groups than " + device_.label + " has");
  for (Option& option : all) option = with_best_splits(option);
  int64_t splits = std::ranges::min(all, {}, &Option::time).splits;
  for (Option& option : all) option = with_splits(option, splits);
  std::ranges::stable_sort(all, {}, &Option::time);
  return all;
}

std::vector<Option> Tiles::options(int64_t splits) const {
  using Span = std::span<const Tile>;
  std::vector<Option> all;
  for (const Tile& tile : recipe_.uses_matrix_units() ? Span(kUnitTiles) : Span(kLaneTiles)) {
    if (auto option = fit(tile)) all.push_back(with_splits(*option, splits));
  }
  std::ranges::stable_sort(all, {}, &Option::time);
  return all;
}

std::string Tiles::key() const {
  const Gemm& p = call_.problem;
  auto way = [](const Loads& loads) { return loads.along_depth ? "k" : "o"; };
  return call_.kind() + " m" + size_class(p.m.size, {64, 512}) + " n" +
         size_class(call_.product.batch.size * p.n.size, {64, 512, 8192}) + " k" +
         size_class(p.k.size, {128, 4096}) + " along " + way(form_.a) + way(form_.b) +
         (planes_ == 2 ? " twice" : "") + recipe_.key_suffix();
}

std::string Tiles::name_of(const Tile& tile) const {
  if (!recipe_.is_portable()) return size_name({tile.m, tile.n, tile.k, tile.group});
  int64_t side = std::sqrt(tile.sums());
  return size_name({tile.m, tile.n, tile.k, side, side});
}

size_t Tiles::program_of(const Tile& tile) const {
  const auto& [code, other, kept] = call_.product.epilogue;
  return c10::get_hash(tile.m, tile.n, tile.k, tile.group, form_.code(), recipe_.name,
                       recipe_.emulated, planes_, dtype_, call_.out.scalar_type(), code,
                       other.defined(), kept.defined(), call_.moments.defined());
}

Variant Tiles::variant_for(const Option& option, std::string& files) const {
  const Tile& tile = option.tile;
  Variant variant = call_.variant(form_.has_tables ? 4 : 1);
  files = recipe_.define(variant, "gemm/gpu.cl");
  variant.fix_group(tile.group);
  variant.set("TILE_M", tile.m).set("TILE_N", tile.n).set("TILE_K", tile.k);
  variant.set("ROW_WAVES", option.row_waves).set("COLUMN_UNITS", option.column_units);
  variant.set("BUFFERS", option.buffers).want_many_registers(option.registers > kUsualRegisters);
  form_.define(variant.set("PLANES", planes_).set("MOMENTS", call_.moments.defined()));
  return variant;
}

// The portable recipe's program for the same tiles, however slow.
Substitute Tiles::substitute_for(const Option& option) const {
  const Recipe& portable = matrix::recipes()[0];
  Option plain = option;
  plain.tile.k = 8, plain.buffers = 1;
  arrange_waves(plain, portable);
  std::string files;
  Variant variant = Tiles(call_, portable, Form::narrow()).variant_for(plain, files);
  return
      [=, dtype = planes_ ? at::kBFloat16 : dtype_](const std::string& reason) mutable -> Kernel& {
        matrix::refuse(variant.device, dtype, reason);
        return variant.kernel(files, "gemm");
      };
}

void Tiles::launch(const Option& option) const {
  const Tile& tile = option.tile;
  std::string files;
  Variant variant = variant_for(option, files);
  auto substitute = [&] { return substitute_for(option); };
  variant.make_substitute = substitute;
  Call call = call_;
  int64_t tiles = call.cut(tile.m, tile.n, depth_of(option.splits));
  variant.work = work_of(tile, call.problem.split_k) * tiles;
  bool takes_moments = call.moments.defined() && can_take_moments(call);
  call.with_splits([&] {
    call.launch(variant, files.c_str(), "gemm", tiles * tile.group,
                takes_moments ? call.moments : at::Tensor());
  });
  if (!takes_moments) take_moments(call.out, call.moments);
}

int64_t Tiles::depth_of(int64_t splits) const {
  return round_up(ceil_div(call_.problem.k.size, splits), kSplitStep);
}

int64_t Tiles::count_of(const Tile& tile) const {
  const Gemm& p = call_.problem;
  return call_.product.batch.size * ceil_div(p.m.size, tile.m) * ceil_div(p.n.size, tile.n);
}

// Matrix units are sure to reach only a part of their speed.
double Tiles::work_of(const Tile& tile, int64_t depth) const {
  return 1.0 * tile.m * tile.n * depth / (recipe_.emulated ? 1 : std::max(1.0, speed_ / 2));
}

std::optional<Option> Tiles::fit(Tile tile) const {
  if (!recipe_.uses_matrix_units()) tile.k *= recipe_.step;
  if (planes_ == 2) {
    if (tile.k == 16 && tile.m * tile.n > 1024) return {};  // another becomes the same
    tile.k = 16;
  }
  Option option{tile};
  if (tile.group > device_.group_size || !arrange_waves(option, recipe_)) return {};

  int64_t size = c10::elementSize(dtype_), words = ceil_div(size, 4);
  option.registers = words * (tile.sums() + option.column_units * recipe_.right + recipe_.left) +
                     form_.a.registers(ceil_div(tile.m * tile.k, tile.group), size) +
                     form_.b.registers(ceil_div(tile.n * tile.k, tile.group), size) + 32;
  if (planes_ == 2) option.registers += option.column_units * recipe_.right + 16;
  // What Intel's compiler was seen to need for loose vectors, beyond the rest.
  if (recipe_.name.starts_with("xmx") && (form_.a.pace || form_.b.pace)) {
    bool transposes_both = !form_.a.along_depth && form_.b.bounds == Loads::run_crosses_edge;
    option.registers += 8 * form_.pads_depth + 12 * (form_.a.pace + form_.b.pace - 1) +
                        32 * (tile.group < 256 || transposes_both);
  }
  if (device_.properties.spills_sooner && recipe_.is_portable() && form_.pads_depth &&
      form_.a.pace && form_.b.pace)
    option.registers = std::max<int64_t>(option.registers, kUsualRegisters + 1);
  bool is_busy = form_.has_tables || !(form_.a.along_depth || form_.b.along_depth);
  int64_t excess = option.registers - recipe_.register_limit(device_);
  if (excess > kSpareRegisters || (words > 1 && tile.sums() > 32)) return {};
  if (excess > 0 || (device_.properties.registers == Registers::scarce && tile.sums() > 16) ||
      (recipe_.name == "xmx8_unpaired" && is_busy && tile.sums() > 64)) {
    option.doubt = 1000;
  }

  at::ScalarType staged = planes_ ? at::kBFloat16 : dtype_;
  int64_t bytes = std::max(planes_, 1) * (recipe_.staged_bytes(tile.m, tile.k, staged) +
                                          recipe_.staged_bytes(tile.n, tile.k, staged));
  int64_t tables = form_.has_tables ? 2 * tile.group + tile.m + tile.n + 1 : 3;
  if (form_.pads_depth) tables += tile.group / 4;
  if (form_.a.pace || form_.b.pace) tables += 81;  // the masks
  int64_t room = recipe_.room(device_, tile.group) - tables * sizeof(cl_int4);
  if (bytes > room) return {};
  option.buffers = !form_.has_tables && 2 * bytes <= std::min(room, kMostForTwoBuffers) ? 2 : 1;
  return option;
}

// No work-group may outlast a watchdog.
int64_t Tiles::fewest_splits(const Tile& tile) const {
  return std::ceil(work_of_one(math_type(dtype_)) * work_of(tile, call_.problem.k.size) /
                   group_budget_of(device_.properties));
}

// The partial sums must fit in a buffer.
int64_t Tiles::most_splits() const {
  const Gemm& p = call_.problem;
  int64_t sums = call_.product.batch.size * p.m.size * round_up(p.n.size, 4);
  return std::max<int64_t>(1, workspace_cap() / (sums * c10::elementSize(math_type(dtype_))));
}

// Tries the splits that give each core one work-group, two, and so on.
Option Tiles::with_best_splits(const Option& option) const {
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

Option Tiles::with_splits(Option option, int64_t splits) const {
  const Tile& tile = option.tile;
  const Gemm& p = call_.problem;
  const Properties& device = device_.properties;
  double depth = depth_of(splits), batch = call_.product.batch.size;
  option.splits = splits = ceil_div(p.k.size, depth);
  double groups = count_of(tile) * splits, rounds = std::ceil(groups / device.cores);
  // Starting and storing a tile cost as much as some more depth.
  double staging = (form_.cost_of(form_.a) + kSplitting * planes_) / tile.n +
                   (form_.cost_of(form_.b) + kSplitting * planes_) / tile.m;
  double each = depth * (1 / (speed_ * tile.speed) + staging) + (form_.result_in_runs ? 16 : 24);
  double arithmetic = groups * tile.m * tile.n * each / kLanes;
  // A convolution's taps read the same pixels, so the cache serves most of them.
  double memory = batch * (p.m.size + p.n.size) * p.k.size * c10::elementSize(dtype_) /
                  (call_.is_plain() ? kBytes : 4 * kBytes);
  memory += batch * p.m.size * p.n.size * call_.out.element_size() / kBytes;
  double busy = std::min(1.0, std::sqrt(rounds * tile.group / kFilling));
  option.time = (std::max(arithmetic, memory) + 0.1 * arithmetic) / groups * rounds / busy;
  if (splits > 1)
    option.time += kLaunch + 4 * splits * batch * p.m.size * p.n.size / (kBytes * device.cores);
  if (int64_t needed = fewest_splits(tile); needed > splits + 1) option.time *= 1000 * needed;
  option.time *= option.doubt;
  return option;
}

}  // namespace ocl::gemm
