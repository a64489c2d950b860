// Rotary embeddings, and the ids of a sharded vocabulary.
#include "generated/llm.h"
#include "ops/checks.h"

namespace ocl::ops {
namespace {

// Query and key are [tokens, heads, head_size], or have the last two as one.
Two rotary_outputs(Tensor positions, Tensor query, Tensor key, int64_t head_size, Tensor cache) {
  const char* op = "rotary_embedding";
  check_index(op, positions), check_rank(op, "positions", positions, 1),
      check_rank(op, "cos_sin_cache", cache, 2);
  check_floating(op, "query", query), check_floating(op, "cos_sin_cache", cache);
  check_same_dtype(op, "query", query, "key", key);
  c10::SymInt width = cache.sym_size(1), tokens = positions.sym_size(0);
  TORCH_CHECK(width > 0 && width % 2 == 0 && width <= head_size, op,
              ": a row of cos_sin_cache must have an even length up to the head size, ", head_size,
              ", but has ", width);
  auto output = [&](const char* name, Tensor x) {
    TORCH_CHECK(x.dim() == 2 || x.dim() == 3, op, ": expected ", name,
                " to have 2 or 3 dimensions, but got the shape ", x.sym_sizes());
    c10::SymInt heads = x.dim() == 3 ? x.sym_size(1) : x.sym_size(1) / head_size;
    x.dim() == 3 ? check_shape(op, name, x, {tokens, heads, head_size})
                 : check_shape(op, name, x, {tokens, heads * head_size});
    return x.new_empty_symint({tokens, heads, head_size});
  };
  return {output("query", query), output("key", key)};
}

void rotary_on_cpu(Tensor new_query, Tensor new_key, Tensor positions, Tensor query, Tensor key,
                   Tensor cache, bool is_neox) {
  check_range(positions, 0, cache.size(0));
  int64_t width = cache.size(1), half = width / 2;
  std::vector<at::Tensor> angle =
      cache.index_select(0, positions).to(at::kFloat).unsqueeze(1).chunk(2, -1);
  auto side = [&](Tensor x, int which) {
    return is_neox ? x.narrow(2, which * half, half) : x.slice(2, which, width, 2);
  };
  for (auto [out, x] : {std::pair{new_query, query}, {new_key, key}}) {
    at::Tensor wide = out.copy_(x.reshape(out.sizes())).to(at::kFloat, false, /*copy=*/true);
    side(out, 0).copy_(side(wide, 0).mul(angle[0]).sub_(side(wide, 1).mul(angle[1])));
    side(out, 1).copy_(side(wide, 1).mul(angle[0]).add_(side(wide, 0).mul(angle[1])));
  }
}

void mask_on_cpu(Tensor local, Tensor foreign, Tensor ids, int64_t start, int64_t end,
                 int64_t padding, int64_t added_start, int64_t added_end) {
  at::Tensor wide = ids.to(at::kLong), original = wide.ge(start).logical_and_(wide.lt(end));
  foreign.copy_(
      wide.ge(added_start).logical_and_(wide.lt(added_end)).logical_or_(original).logical_not_());
  local.copy_(wide.sub(start).where(original, wide.add(end - start + padding - added_start)));
  local.masked_fill_(foreign, 0);
}

}  // namespace

Two rotary_embedding(Tensor positions, Tensor query, Tensor key, int64_t head_size, Tensor cache,
                     bool is_neox) {
  auto [new_query, new_key] = rotary_outputs(positions, query, key, head_size, cache);
  if (query.is_cpu()) rotary_on_cpu(new_query, new_key, positions, query, key, cache, is_neox);
  if (!query.is_privateuseone()) return {new_query, new_key};
  at::Tensor q = with_dense_rows(query.reshape(new_query.sizes())),
             k = with_dense_rows(key.reshape(new_key.sizes()));
  Variant variant(query.scalar_type());
  int64_t heads = q.size(1) + k.size(1), half = cache.size(1) / 2;
  Extent members = variant.cpu_schedule ? 1 : ceil_div(half, variant.lanes);
  int32_t rows = to_int32(q.size(0) * heads), per_item = variant.cpu_schedule ? 64 : 1;
  variant.type("INDEX", positions.scalar_type())
      .type("CACHE", cache.scalar_type())
      .set("NEOX", is_neox)
      .launch("llm/rotary.cl", "rotary", to_int32(ceil_div(rows, per_item) * members.size),
              new_query, new_key, q, k, positions.contiguous(), cache.contiguous(), q.stride(0),
              q.stride(1), k.stride(0), k.stride(1), cache.size(0), to_int32(q.size(1)),
              Extent(heads), members, to_int32(head_size), to_int32(half), rows, per_item,
              Faults{});
  return {new_query, new_key};
}

Two get_masked_input_and_mask(Tensor ids, int64_t start, int64_t end, int64_t padding,
                              int64_t added_start, int64_t added_end) {
  check_index("get_masked_input_and_mask", ids);
  TORCH_CHECK(
      start <= end && added_start <= added_end && padding >= 0,
      "get_masked_input_and_mask: a range ends before it starts, or the padding is negative");
  at::Tensor local = ids.new_empty_symint(ids.sym_sizes());
  at::Tensor foreign = ids.new_empty_symint(ids.sym_sizes(), at::kBool);
  if (ids.is_cpu()) mask_on_cpu(local, foreign, ids, start, end, padding, added_start, added_end);
  if (!ids.is_privateuseone()) return {local, foreign};
  static constexpr Pointwise op{
      .inputs = "id",
      .scalars = "start end padding added_start added_end",
      .outputs = "own foreign",
      .integral =
          "mask original = id >= start && id < end, added = id >= added_start && id < added_end;"
          "own = original ? id - start : added ? id - added_start + end - start + padding : (vec)0;"
          "foreign = truth((original | added) == 0);"};
  map(op, {local, foreign}, {ids}, {start, end, padding, added_start, added_end}, at::kLong);
  return {local, foreign};
}

}  // namespace ocl::ops
