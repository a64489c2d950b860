#include "launch/tiling.h"

#include <algorithm>

#include "launch/rows.h"

namespace ocl {
namespace {

// The largest size up to `most` that fits, or 0.
int64_t largest(int64_t most, c10::function_ref<bool(int64_t)> fits) {
  int64_t size = 0;
  for (int64_t step = std::bit_floor<uint64_t>(most); step > 0; step /= 2) {
    if (size + step <= most && fits(size + step)) size += step;
  }
  return size;
}

// The size of equal parts that are no larger than `most`.
int64_t evenly(int64_t whole, int64_t most) { return ceil_div(whole, ceil_div(whole, most)); }

}  // namespace

std::optional<Tiling> cut_into_tiles(int64_t planes, int64_t height, int64_t width,
                                     const TileLimits& limits,
                                     c10::function_ref<int64_t(int, int64_t)> reach) {
  auto copies = [&](int64_t rows, int64_t columns) {
    return std::min(limits.results / rows / columns,
                    limits.staged / reach(0, rows) / reach(1, columns));
  };
  auto widest = [&](int64_t rows) {
    return largest(width, [&](int64_t columns) { return copies(rows, columns) > 0; });
  };
  int64_t columns = widest(std::min(height, limits.good_height));
  if (columns < std::min(width, kWave)) columns = std::min({widest(1), width, kWave});
  if (columns == 0) return std::nullopt;
  if (columns < width && columns > kWave) {
    columns = round_up(evenly(width, columns / kWave * kWave), kWave);
  }
  int64_t rows = evenly(height, largest(height, [&](int64_t n) { return copies(n, columns) > 0; }));
  return Tiling{box_of(rows, columns),
                box_of(reach(0, rows), reach(1, columns)),
                {ceil_div(height, rows), ceil_div(width, columns)},
                to_int32(planes),
                to_int32(evenly(planes, std::min(limits.planes, copies(rows, columns))))};
}

}  // namespace ocl
