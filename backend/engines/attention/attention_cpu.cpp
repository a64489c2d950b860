// Tiled attention under the cpu schedule, forward and backward.
#include "engines/attention/attention_problem.h"
#include "runtime/tuning.h"

namespace ocl::attention {
namespace {

// The own tokens that a work-item holds, and the others that it meets in a turn.
struct Tile {
  int64_t own, stream;

  // As the kernels lay them out. The keys' gradient needs the most of the backward pass.
  size_t local_elements(int64_t width, int64_t value_width, bool is_backward) const {
    return own * (width + value_width) * (is_backward ? 2 : 1) +
           stream * ((is_backward ? 48 : 16) + round_up(width, 8) + round_up(value_width, 8));
  }
};

// The best first.
std::vector<Tile> tiles_that_fit(int64_t width, int64_t value_width, bool is_backward) {
  std::vector<Tile> tiles = {{128, 96}, {64, 48}, {32, 24}, {16, 12}};
  std::erase_if(tiles, [&](const Tile& tile) {
    return sizeof(float) * tile.local_elements(width, value_width, is_backward) >
           current_device().properties.local_memory_size;
  });
  return tiles;
}

std::vector<Tile> tiles_for(const Attention& a, bool is_backward) {
  std::vector<Tile> tiles = tiles_that_fit(a.query.size(3), a.value.size(3), is_backward);
  TORCH_CHECK(!tiles.empty(), "attention: heads of width ", a.query.size(3), " do not fit ",
              current_device().label);
  return tiles;
}

// One pass on its way to its kernel.
struct InPanels {
  InPanels(const Attention& a, const Tile& tile, bool is_backward, bool owns_keys)
      : walk(a, owns_keys, tile.own, tile.stream),
        blocks(walk.blocks()),
        items(a.query.size(0) * (owns_keys ? a.key : a.query).size(1) * blocks.size),
        memory{tile.local_elements(a.query.size(3), a.value.size(3), is_backward)},
        variant(make_variant(a).set("PANELS", tile.own / 16).set("STREAM", tile.stream)) {
    variant.work = (1.0 + is_backward) * rows_of(a) * most_seen(a, false) *
                   (a.query.size(3) + a.value.size(3));
  }

  Walk walk;
  Extent blocks;
  int64_t items;
  Local memory;
  Variant variant;
};

}  // namespace

bool fits_on_cpu(int64_t width, int64_t value_width) {
  return !tiles_that_fit(width, value_width, /*is_backward=*/true).empty();
}

void attend_on_cpu(const Attention& a) {
  std::vector<Tile> tiles = tiles_for(a, /*is_backward=*/false);
  int64_t widest = std::max(a.query.size(3), a.value.size(3));
  Contest contest = contest_of(a, "attention width" + size_class(widest, {64, 128}));
  for (const Tile& tile : tiles)
    contest.plans.push_back({size_name({tile.own, tile.stream}), tile.stream});
  race_forward(a, contest, [&](size_t plan, const Attention& into) {
    InPanels pass(into, tiles[plan], false, false);
    launch_walk(pass.variant, "attention/cpu.cl", "attention", pass.items, into, pass.walk,
                pass.blocks, 1 - a.dropout, Draw{.wanted = a.dropout > 0}, a.generator,
                pass.memory);
  });
}

void backward_on_cpu(const Attention& a, const Gradients& g) {
  const char* file = "attention/cpu_gradients.cl";
  Tile tile = tiles_for(a, /*is_backward=*/true).front();
  at::Tensor statistics = a.logsumexp.new_empty({3 * rows_of(a)});
  InPanels queries(a, tile, true, false), keys(a, tile, true, true);
  launch_walk(queries.variant, file, "attention_query_gradient", queries.items, a, queries.walk,
              g.strides(), g.grad, statistics, 1 - a.dropout, a.generator, queries.blocks, g.dq,
              queries.memory);
  launch_walk(keys.variant, file, "attention_key_gradient", keys.items, a, keys.walk, g.strides(),
              g.grad, statistics, 1 - a.dropout, a.generator, keys.blocks, g.dk, g.dv, keys.memory);
}

}  // namespace ocl::attention
