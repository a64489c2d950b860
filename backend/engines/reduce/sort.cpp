#include "engines/reduce/reduce.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>

namespace ocl {
namespace {

// A tile of the cpu schedule stays in the cache; a group of the gpu schedule has 16 KiB for its
// own.
constexpr int64_t kCpuTile = 1 << 16, kGpuTile = 1024;
// Up to so many keys, a GPU spends longer on launches than on merging.
constexpr int64_t kFewKeys = 1 << 18;

// Keys with their places, in sorted stretches; see kernels/sort/keys.cl.
struct Stretches {
  Stretches(const at::Tensor& rows, at::ScalarType key, int64_t pitch)
      : keys(rows.new_empty({rows.size(0), pitch}, key)),
        places(rows.new_empty({rows.size(0), pitch}, at::kInt)) {}
  at::Tensor keys, places;
};

Spacing spacing_of(int64_t length, int64_t width, int64_t held) {
  return {to_int32(std::min(length, ceil_div(length, width) * held)), to_int32(held)};
}

at::ScalarType key_type(const at::Tensor& rows) { return bits_type(math_type(rows.scalar_type())); }

void sort_rows(const at::Tensor& values, const at::Tensor& indices, const at::Tensor& rows,
               bool descending) {
  Variant variant(rows.scalar_type());
  variant.lanes = 1;
  int64_t count = rows.size(0), keep = values.size(1), width = 0;
  int32_t length = to_int32(rows.size(1)), kept = keep;
  // Each pass reads one of these, and writes the other.
  std::optional<Stretches> from, to;
  Spacing spacing;
  variant.fit([&] {
    int64_t tile = std::min<int64_t>(kGpuTile, 4 * variant.group());
    width = std::min(power_of_two_from(length), variant.cpu_schedule ? kCpuTile : tile);
    int64_t tiles = ceil_div(length, width), per_group = tile / width;
    if (variant.cpu_schedule) per_group = ceil_div(1024, width);
    bool by_radix = variant.cpu_schedule && keep > MOST_INSERTED;  // which moves the whole tile
    spacing = spacing_of(length, width, by_radix ? width : std::min(width, keep));
    from.emplace(rows, key_type(rows), spacing.row);
    to.emplace(rows, key_type(rows), by_radix || tiles > 1 ? spacing.row : 0);
    variant.set("TILE", tile)
        .launch(variant.cpu_schedule ? "sort/cpu.cl" : "sort/gpu.cl", "sort_tiles",
                ceil_div(count * tiles, per_group) * variant.group(), from->keys, from->places,
                to->keys, to->places, spacing, rows, length, kept, to_int32(width), Extent(tiles),
                to_int32(count * tiles), to_int32(per_group), descending);
  });
  for (int64_t ways; width < length; width *= ways) {
    bool few = !variant.cpu_schedule && count * spacing.row <= kFewKeys;
    ways = few && length > 2 * width ? 4 : 2;
    Spacing merged = spacing_of(length, ways * width, std::min(ways * width, keep));
    auto merge = [&](const char* name, Extent inner, Extent outer, auto... more) {
      int32_t items = to_int32(count * outer.size * inner.size);
      variant.launch("sort/merge.cl", name, items, to->keys, to->places, merged, from->keys,
                     from->places, spacing, length, kept, to_int32(width), more..., inner, outer,
                     items);
    };
    if (ways == 4) {
      merge("merge_four", std::min(width, keep), ceil_div(length, width));
    } else {
      int32_t run = variant.cpu_schedule ? 1 << 14 : 8;
      merge("merge", ceil_div(merged.stretch, run), ceil_div(length, 2 * width), run);
    }
    spacing = merged;
    std::swap(from, to);
  }
  Variant::scalar(bits_type(rows.scalar_type()))
      .launch("sort/merge.cl", "deliver", values.numel(), values, indices, rows, from->places,
              spacing.row, length, Extent(keep), to_int32(values.numel()));
}

// For a row whose keys no buffer holds: the best so far are sorted again with each further piece.
void sort_long_row(const at::Tensor& values, const at::Tensor& indices, const at::Tensor& row,
                   bool descending, int64_t room) {
  int64_t keep = values.size(1);
  sort_rows(values, indices, row.narrow(1, 0, room), descending);
  at::Tensor order = at::empty_like(indices);
  for (int64_t first = room; first < row.size(1); first += room - keep) {
    at::Tensor piece = row.slice(1, first, first + room - keep);
    sort_rows(values, order, at::cat({values, piece}, 1), descending);
    at::Tensor earlier = indices.gather(1, order.clamp_max(keep - 1));
    indices.copy_(earlier.where(order.lt(keep), order.add(first - keep)));
  }
}

}  // namespace

std::pair<at::Tensor, at::Tensor> sorted(const at::Tensor& rows, bool descending, int64_t keep) {
  int64_t count = rows.size(0), length = rows.size(1);
  at::Tensor values = rows.new_empty({count, keep});
  at::Tensor indices = rows.new_empty({count, keep}, at::kLong);
  if (values.numel() == 0) return {values, indices};
  // A key can be four times as large as its element.
  int64_t room = workspace_cap() / c10::elementSize(key_type(rows));
  int64_t step = std::max<int64_t>(room / length, 1);
  bool in_pieces = length > room && 2 * keep <= room;
  for (int64_t first = 0; first < count; first += step) {
    auto part = [&](const at::Tensor& whole) {
      return step < count ? whole.slice(0, first, first + step) : whole;
    };
    in_pieces ? sort_long_row(part(values), part(indices), part(rows), descending, room)
              : sort_rows(part(values), part(indices), part(rows), descending);
  }
  return {values, indices};
}

}  // namespace ocl
