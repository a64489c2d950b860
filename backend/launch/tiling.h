// Cuts planes of results into tiles whose sources fit in a GPU's local memory.
#pragma once

#include "launch/variant.h"

namespace ocl {

inline Box box_of(int64_t height, int64_t width) {
  return {{to_int32(height), to_int32(width)}, {1.0f / height, 1.0f / width}};
}

inline int64_t tile_count(const Tiling& t) {
  return ceil_div(t.planes, t.planes_per_tile) * t.tiles[0].size * t.tiles[1].size;
}

// The most that one tile may have, and the height below which it had better be narrower.
struct TileLimits {
  int64_t results, staged, planes, good_height;
};

// `reach(d, n)` is how many pixels of the source n results need along dimension d. Gives nothing
// if not even one result fits.
std::optional<Tiling> cut_into_tiles(int64_t planes, int64_t height, int64_t width,
                                     const TileLimits& limits,
                                     c10::function_ref<int64_t(int, int64_t)> reach);

// The elements of a stage that takes half of the least local memory that OpenCL allows.
inline int64_t stage_room(const Variant& variant) { return 16384 / c10::elementSize(variant.math); }

}  // namespace ocl
