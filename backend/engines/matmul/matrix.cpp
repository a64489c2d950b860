#include "engines/matmul/matrix.h"

namespace ocl::matrix {
namespace {

// clang-format off
constexpr Recipe kRecipes[] = {
    // name      file               wave step columns chunk pad left right speed
    {"portable", "matrix/lanes.cl", 16,  1,   16,     1,    4,  4,   4,    1},
    {"dot2",     "matrix/lanes.cl", 16,  2,   16,     2,    4,  4,   4,    2},
    {"wmma11",   "matrix/wmma.cl",  32,  16,  16,     8,    2,  8,   8,    4},
    {"wmma12",   "matrix/wmma.cl",  32,  16,  16,     8,    2,  4,   4,    8},
    {"mfma",     "matrix/mfma.cl",  64,  16,  16,     4,    2,  2,   2,    8},
    {"xmx8",     "matrix/xmx.cl",   8,   16,  8,      16,   2,  8,   8,    16},
    {"xmx8_unpaired", "matrix/xmx.cl", 8, 16, 8,      16,   2,  16,  8,    16},
    {"xmx16",    "matrix/xmx.cl",   16,  16,  16,     16,   2,  8,   8,    16},
    {"mma",      "matrix/mma.cl",   32,  16,  16,     4,    4,  4,   4,    8},
};
// clang-format on

constexpr int64_t kEmulationBytesPerItem = 128;  // see kernels/matrix/emulation.cl

}  // namespace

std::span<const Recipe> recipes() { return kRecipes; }

bool Recipe::serves(at::ScalarType dtype) const {
  return is_portable() || dtype == at::kHalf || (dtype == at::kBFloat16 && uses_matrix_units());
}

int64_t Recipe::staged_bytes(int64_t outers, int64_t depth, at::ScalarType dtype) const {
  int64_t gaps = chunk < 4 ? 0 : outers / (chunk == 4 ? 16 : 8);
  return depth * (round_up(outers + gaps, 8) + pad) *
         c10::elementSize(is_portable() ? math_type(dtype) : dtype);
}

int64_t Recipe::room(const Device& device, int64_t group) const {
  return device.properties.local_memory_size -
         (emulated && uses_matrix_units()) * kEmulationBytesPerItem * group;
}

std::string Recipe::define(Variant& variant, std::string_view kernel_file) const {
  variant.set("RECIPE", name).set("RECIPE_" + std::string(name), 1).set("EMULATED", emulated);
  variant.set("WAVE", wave).set("STEP", step).set("UNIT_COLUMNS", unit_columns);
  variant.set("CHUNK", chunk).set("PAD", pad);
  // The self-test meets only a few of a recipe's kernels.
  variant.is_risky = !is_portable() && !emulated;
  return c10::str(file, " ", kernel_file);
}

int Recipe::register_limit(const Device& device) const {
  if (device.properties.registers <= Registers::few) return 128;
  // MFMA's sums come from a second file of registers, and a wave that fills both runs alone.
  return wave == 64 ? 192 : wave == 32 ? 232 : 256;
}

}  // namespace ocl::matrix
