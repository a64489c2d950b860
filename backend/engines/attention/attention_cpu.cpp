// Tiled attention under the cpu schedule: a fused forward pass, and a backward one of products.
#include <ATen/ops/empty.h>

#include "engines/attention/attention_problem.h"
#include "engines/matmul/gemm.h"
#include "engines/reduce/reduce.h"
#include "runtime/tuning.h"

namespace ocl::attention {
namespace {

constexpr int64_t kScores = 1 << 19;  // in one block of the backward pass: what a cache holds

// The queries and keys that a work-group holds at a time.
struct Tile {
  int64_t queries, keys;

  // As kernels/attention/cpu.cl lays them out.
  size_t local_elements(int64_t width, int64_t value_width) const {
    return queries * (width + value_width) +
           keys * (16 + round_up(width, 8) + round_up(value_width, 8));
  }
};

// The best first.
std::vector<Tile> tiles_that_fit(int64_t width, int64_t value_width) {
  std::vector<Tile> tiles = {{128, 96}, {64, 48}, {32, 24}, {16, 12}};
  std::erase_if(tiles, [&](const Tile& tile) {
    return sizeof(float) * tile.local_elements(width, value_width) >
           current_device().properties.local_memory_size;
  });
  return tiles;
}

// As [batch * key heads, query heads for each, tokens, width].
at::Tensor by_key_head(const at::Tensor& tensor, const at::Tensor& key) {
  return tensor.reshape({key.size(0) * key.size(1), -1, tensor.size(2), tensor.size(3)});
}

// out[key, query] = alpha * keys[key] . queries[query], for by_key_head() tensors.
void dot_tokens(const at::Tensor& out, const at::Tensor& keys, const at::Tensor& queries,
                double alpha) {
  Product p{.a = {keys}, .b = {queries}, .out = out, .alpha = alpha};
  p.batch = {out.size(0), {keys.stride(0)}, {queries.stride(0)}, out.stride(0)};
  p.m = {{.size = out.size(2), .a = {keys.stride(2)}, .out = out.stride(2)}};
  p.n = {{.size = out.size(3), .b = {queries.stride(2)}, .out = out.stride(3)},
         {.size = out.size(1), .b = {queries.stride(1)}, .out = out.stride(1)}};
  p.k = {{.size = keys.size(3), .a = {keys.stride(3)}, .b = {queries.stride(3)}}};
  multiply(std::move(p));
}

// out[key] += alpha * sum over heads and queries of block[key, query] * queries[query]
void add_over_queries(const at::Tensor& out, const at::Tensor& block, const at::Tensor& queries,
                      double alpha) {
  Product p{.a = {block}, .b = {queries}, .out = out, .addend = out, .alpha = alpha};
  p.batch = {out.size(0), {block.stride(0)}, {queries.stride(0)}, out.stride(0), out.stride(0)};
  p.m = {
      {.size = out.size(2), .a = {block.stride(2)}, .out = out.stride(2), .addend = out.stride(2)}};
  p.n = {{.size = out.size(3), .b = {queries.stride(3)}, .out = 1, .addend = 1}};
  p.k = {{.size = block.size(3), .a = {block.stride(3)}, .b = {queries.stride(2)}},
         {.size = block.size(1), .a = {block.stride(1)}, .b = {queries.stride(1)}}};
  multiply(std::move(p));
}

// out[query] = alpha * sum over keys of block[key, query] * keys[key]
void sum_over_keys(const at::Tensor& out, const at::Tensor& block, const at::Tensor& keys,
                   double alpha) {
  Product p{.a = {block}, .b = {keys}, .out = out, .alpha = alpha};
  p.batch = {out.size(0), {block.stride(0)}, {keys.stride(0)}, out.stride(0)};
  p.m = {{.size = out.size(2), .a = {block.stride(3)}, .out = out.stride(2)},
         {.size = out.size(1), .a = {block.stride(1)}, .out = out.stride(1)}};
  p.n = {{.size = out.size(3), .b = {keys.stride(3)}, .out = 1}};
  p.k = {{.size = block.size(2), .a = {block.stride(2)}, .b = {keys.stride(2)}}};
  multiply(std::move(p));
}

void attend_in_tiles(const Attention& a, const Tile& tile) {
  int64_t queries = a.query.size(2), width = a.query.size(3), value_width = a.value.size(3);
  Variant variant = make_variant(a).set("KEYS", tile.keys);
  Extent blocks(ceil_div(queries, tile.queries));
  int64_t groups = a.query.size(0) * a.query.size(1) * blocks.size;
  Draw state{.wanted = a.dropout > 0};
  variant.work = 1.0 * a.logsumexp.numel() * a.key.size(2) * (width + value_width);
  launch_forward(variant.set("PANELS", tile.queries / 16), "attention/cpu.cl", "attention", groups,
                 a, blocks, 1 - a.dropout, state, a.generator,
                 Local{tile.local_elements(width, value_width)});
}

}  // namespace

bool fits_on_cpu(int64_t width, int64_t value_width) {
  return !tiles_that_fit(width, value_width).empty();
}

void attend_on_cpu(const Attention& a) {
  int64_t width = a.query.size(3), value_width = a.value.size(3);
  std::vector<Tile> tiles = tiles_that_fit(width, value_width);
  TORCH_CHECK(!tiles.empty(), "attention: heads of width ", width, " do not fit ",
              current_device().label);
  Contest contest =
      contest_of(a, "attention width" + size_class(std::max(width, value_width), {64, 128}));
  for (const Tile& tile : tiles)
    contest.plans.push_back({size_name({tile.queries, tile.keys}), tile.keys});
  race_forward(a, contest,
               [&](size_t plan, const Attention& into) { attend_in_tiles(into, tiles[plan]); });
}

// Recomputes the weights a block of heads and queries at a time, between products on the product
// engine. That takes five products where a fused kernel without atomics takes seven.
std::array<at::Tensor, 3> backward_on_cpu(const Attention& a, const at::Tensor& grad) {
  at::Tensor along = at::empty(a.logsumexp.sizes(), a.logsumexp.options());
  reduce({Reduction::sum, "x0 * x1"}, {along.unsqueeze(3)}, {a.out, grad}, at::kFloat);
  at::Tensor q = by_key_head(a.query, a.key), dy = by_key_head(grad, a.key);
  at::Tensor k = by_key_head(a.key, a.key), v = by_key_head(a.value, a.key);
  at::Tensor dq = q.new_empty(q.sizes());
  at::Tensor dk = along.new_zeros(k.sizes()), dv = along.new_zeros(v.sizes());

  Variant variant = make_variant(a);
  int64_t group = q.size(1), queries = q.size(2);
  // Short blocks of queries skip most of what a causal mask hides.
  int64_t longest = a.causal ? std::max<int64_t>(64, round_up(queries / 8, 64)) : queries;
  int64_t step = std::min(longest, round_up(ceil_div(kScores, group * k.size(2)), 64));
  for (int64_t first = 0, count; first < queries; first += count) {
    // A last block of a few queries would need programs of its own, so it joins the one before.
    count = queries - first <= step + 16 ? queries - first : step;
    int64_t pitch = round_up(count, variant.lanes);
    int64_t keys = a.causal ? std::min(k.size(2), first + count) : k.size(2);
    int64_t most_heads = ceil_div(kScores, group * keys * pitch);
    for (int64_t head = 0; head < q.size(0); head += most_heads) {
      int64_t heads = std::min(most_heads, q.size(0) - head);
      auto of_queries = [&](const at::Tensor& t) {
        return t.narrow(0, head, heads).narrow(2, first, count);
      };
      auto of_keys = [&](const at::Tensor& t) {
        return t.narrow(0, head, heads).narrow(2, 0, keys);
      };
      auto new_block = [&](const at::Tensor& like) {
        return like.new_empty({heads, group, keys, pitch}).narrow(3, 0, count);
      };
      at::Tensor scores = new_block(along), grads = new_block(along);
      dot_tokens(scores, of_keys(k), of_queries(q), a.scale);
      dot_tokens(grads, of_keys(v), of_queries(dy), 1);

      bool in_place = q.scalar_type() == at::kFloat;
      at::Tensor weights = in_place ? scores : new_block(q),
                 score_grads = in_place ? grads : new_block(q);
      int32_t run = 32;
      Extent vectors(pitch / variant.lanes), runs(ceil_div(keys, run));
      int32_t items = to_int32(heads * group * vectors.size * runs.size);
      at::Tensor excess;
      if (a.bias.defined()) {
        excess = along.new_empty({heads, group, pitch});
        variant.launch("attention/cpu_backward.cl", "attention_excess", items / runs.size,
                       layout_of(a), scores, a.bias, a.logsumexp, excess, to_int32(head * group),
                       to_int32(first), to_int32(pitch), to_int32(keys), vectors,
                       to_int32(items / runs.size));
      }
      variant.launch("attention/cpu_backward.cl", "attention_backward", items, layout_of(a), scores,
                     grads, weights, score_grads, a.bias, a.logsumexp, excess, along, a.generator,
                     1 - a.dropout, to_int32(head * group), to_int32(first), to_int32(pitch),
                     to_int32(keys), run, vectors, runs, items);

      add_over_queries(of_keys(dv), weights, of_queries(dy), 1);
      add_over_queries(of_keys(dk), score_grads, of_queries(q), a.scale);
      sum_over_keys(of_queries(dq), score_grads, of_keys(k), a.scale);
    }
  }
  return {dq.view(a.query.sizes()), dk.view(a.key.sizes()).to(q.scalar_type()),
          dv.view(a.value.sizes()).to(q.scalar_type())};
}

}  // namespace ocl::attention
