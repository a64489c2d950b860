// Products under the gpu schedule: which tile, how its operands are loaded, and how far to split k.
// See kernels/gemm/gpu.cl.
#include "engines/matmul/gemm_problem.h"
#include "engines/matmul/matrix.h"
#include "runtime/tuning.h"

namespace ocl::gemm {
namespace {

using Dim = Product::Dim;
using Dims = Product::Dims;
using Step = Product::Step;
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

// A tile that suits the device and the product.
struct Option {
  Tile tile;
  int64_t row_waves, column_units, buffers, registers, splits;
  double time;
};

int64_t offset_in_memory(const at::Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) / tensor.element_size();
}

// The most elements, up to `widest`, that are always an aligned vector along `run`. A tensor's
// element lies at `start`, plus what `step` gives for each dimension.
int vector_width(const Product& product, const Dim& run, int64_t start, int widest,
                 c10::function_ref<int64_t(const Dim&)> step) {
  if (step(run) != 1) return 1;
  int64_t bits = widest | start | run.size | (product.batch.size > 1 ? step(product.batch) : 0);
  for (const Dims* dims : {&product.m, &product.n, &product.k}) {
    for (const Dim& dim : *dims) bits |= &dim == &run ? 0 : step(dim);
  }
  int width = bits & -bits;
  return width < 4 ? 1 : width;
}

// How the kernel loads one operand.
struct Side {
  Side(const Product& product, const Product::Operand& given, GemmOperand& operand,
       const Dims& outer, Step Dim::* step, const Recipe& recipe)
      : operand(operand) {
    const Dim& run = (operand.along_depth ? product.k : outer)[0];
    if (run.*step == Step{1}) {
      width = vector_width(product, run, offset_in_memory(given.tensor) + given.origin[0],
                           recipe.widest_load(), [&](const Dim& dim) { return (dim.*step)[0]; });
    }
    // The kernel's offsets are unsigned, and it loads from zero in place of what lies outside.
    int64_t lowest = given.origin[0];
    for (const Dims* dims : {&outer, &product.k}) {
      for (const Dim& dim : *dims) lowest += (dim.size - 1) * std::min<int64_t>((dim.*step)[0], 0);
    }
    bool is_within = lowest >= 0 && lowest + width - 1 - given.origin[0] <= operand.highest;
    operand.base = is_within ? lowest : 0;
    operand.origin.s[0] = given.origin[0] - operand.base;
  }

  // For what a work-item holds of the next slice, and for finding it.
  int64_t registers(int64_t elements, const Tile& tile, int64_t element_size) const {
    int64_t loads = ceil_div(elements, tile.group * width);
    return loads * (ceil_div(width * element_size, 4) + 2);
  }

  void define(Variant& variant, const std::string& name) const {
    variant.set(name + "_WIDTH", width).set(name + "_ALONG_DEPTH", operand.along_depth);
    variant.set(name + "_BOUNDED", operand.bounded);
  }

  GemmOperand& operand;
  int width = 1;
};

bool has_result_in_runs(const Product& product) {
  const Dim& run = product.n[0];
  auto is_vector = [&](const at::Tensor& tensor, int64_t origin, int64_t Dim::* step) {
    return vector_width(product, run, offset_in_memory(tensor) + origin, 4,
                        [&](const Dim& dim) { return dim.*step; }) == 4;
  };
  return is_vector(product.out, product.out_origin, &Dim::out) &&
         (!product.addend.defined() || run.addend == 0 ||
          is_vector(product.addend, product.addend_origin, &Dim::addend));
}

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

std::optional<Option> fit(Tile tile, const Call& call, const Recipe& recipe, const Side& a,
                          const Side& b) {
  const Device& device = current_device();
  const Gemm& p = call.problem;
  at::ScalarType dtype = call.product.a.tensor.scalar_type();
  if (!recipe.uses_matrix_units()) tile.k *= recipe.step;
  Option option{tile};
  if (tile.group > device.group_size || !arrange_waves(option, recipe)) return {};

  int64_t size = c10::elementSize(dtype), words = ceil_div(size, 4);
  option.registers = words * (tile.sums() + option.column_units * recipe.right + recipe.left) +
                     a.registers(tile.m * tile.k, tile, size) +
                     b.registers(tile.n * tile.k, tile, size) + 32;
  if (option.registers > recipe.register_limit(device) || (words > 1 && tile.sums() > 32))
    return {};

  int64_t bytes =
      recipe.staged_bytes(tile.m, tile.k, dtype) + recipe.staged_bytes(tile.n, tile.k, dtype);
  int64_t tables = call.is_plain() ? 2 : 2 * tile.group + tile.m + tile.n;
  int64_t room = recipe.room(device, tile.group) - tables * sizeof(cl_int4);
  if (bytes > room) return {};
  option.buffers = call.is_plain() && 2 * bytes <= std::min(room, kMostForTwoBuffers) ? 2 : 1;

  // Work-items that keep the device busy: a few waves on each compute unit.
  int64_t filling = (recipe.uses_matrix_units() ? 256 : 512) * device.properties.cores;
  int64_t items = call.product.batch.size * ceil_div(p.m.size, tile.m) *
                  ceil_div(p.n.size, tile.n) * tile.group;
  option.splits = std::max<int64_t>(1, std::min<int64_t>(filling / items, p.k.size / 256));
  // No work-group may outlast a watchdog. Where the partial sums do not fit, a smaller tile may do.
  at::ScalarType math = math_type(dtype);
  int64_t needed = std::ceil(work_of_one(math) * tile.m * tile.n * p.k.size /
                             group_budget_of(device.properties));
  int64_t fitting = workspace_cap() / (call.product.batch.size * p.m.size * round_up(p.n.size, 4) *
                                       c10::elementSize(math));
  option.splits = std::max(option.splits, std::min(needed, fitting));
  // A split pays for writing and merging its partial sums, as if it were this much deeper.
  double depth = ceil_div(p.k.size, option.splits) + recipe.speed * (option.splits > 1 ? 64 : 16);
  // With small waves, a larger group only shares the same sums among more of them.
  option.time = depth * std::max(items * option.splits, filling) * tile.sums() / tile.speed;
  if (needed > option.splits) option.time *= 1000 * needed;
  // Larger tiles would spill there, so only tuning chooses one.
  if (device.properties.registers == Registers::scarce && tile.sums() > 16) option.time *= 1000;
  if (recipe.name == "xmx8_unpaired" && !call.is_plain() && tile.sums() > 64) option.time *= 1000;
  return option;
}

std::string name_of(const Tile& tile, const Recipe& recipe) {
  if (!recipe.is_portable()) return size_name({tile.m, tile.n, tile.k, tile.group});
  int64_t side = std::sqrt(tile.sums());
  return size_name({tile.m, tile.n, tile.k, side, side});
}

void launch(Call& call, const Option& option, const Recipe& recipe, const Side& a, const Side& b) {
  const Tile& tile = option.tile;
  const Gemm& p = call.problem;
  Variant variant = call.variant(call.is_plain() ? 1 : 4);
  std::string files = recipe.define(variant, "gemm/gpu.cl");
  variant.fix_group(tile.group);
  variant.set("TILE_M", tile.m).set("TILE_N", tile.n).set("TILE_K", tile.k);
  variant.set("ROW_WAVES", option.row_waves).set("COLUMN_UNITS", option.column_units);
  variant.set("BUFFERS", option.buffers).want_many_registers(option.registers > 96);
  variant.set("RESULT_IN_RUNS", has_result_in_runs(call.product));
  a.define(variant, "A"), b.define(variant, "B");
  int64_t tiles = call.cut(tile.m, tile.n, round_up(ceil_div(p.k.size, option.splits), tile.k));
  variant.work = 1.0 * tiles * tile.m * tile.n * p.split_k;
  call.with_splits([&] { call.launch(variant, files.c_str(), "gemm", tiles * tile.group); });
}

void multiply_with(Call call, const Recipe& recipe) {
  const Device& device = current_device();
  const Product& product = call.product;
  Gemm& p = call.problem;
  Side a(product, product.a, p.a, product.m, &Dim::a, recipe);
  Side b(product, product.b, p.b, product.n, &Dim::b, recipe);

  std::vector<Option> options;
  std::vector<std::string> names;
  using Tiles = std::span<const Tile>;
  for (const Tile& tile : recipe.uses_matrix_units() ? Tiles(kUnitTiles) : Tiles(kLaneTiles)) {
    if (auto option = fit(tile, call, recipe, a, b)) {
      options.push_back(*option);
      names.push_back(name_of(option->tile, recipe));
    }
  }
  if (options.empty()) throw Unsupported("needs larger work-groups than " + device.label + " has");
  std::string key = call.kind() + " m" + size_class(p.m.size, {64, 512}) + " n" +
                    size_class(product.batch.size * p.n.size, {64, 512, 8192}) +
                    recipe.key_suffix();
  auto quickest = [&] {
    return std::ranges::min_element(options, {}, &Option::time) - options.begin();
  };
  // The driver may allow a tile's kernel fewer work-items than the tile has.
  for (size_t chosen = choose(device, key, names, quickest());; chosen = quickest()) {
    try {
      return launch(call, options[chosen], recipe, a, b);
    } catch (const Oversized&) {
      options.erase(options.begin() + chosen);
      if (options.empty()) throw;
    }
  }
}

}  // namespace

void multiply_on_gpu(Call& call) {
  matrix::with_recipe(call.product.a.tensor.scalar_type(),
                      [&](const Recipe& recipe) { multiply_with(call, recipe); });
}

}  // namespace ocl::gemm
