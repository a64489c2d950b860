// Attention for few queries, which fills the device by cutting the keys into parts.
#include <ATen/ops/empty.h>

#include "engines/attention/attention_problem.h"
#include "launch/pieces.h"

namespace ocl::attention {
namespace {

constexpr int64_t kGroupsPerCore = 8, kCpuTurn = 256, kMostCpuParts = 64;

// The rows that meet the same keys. A packed sequence's queries go one by one.
struct Sharing {
  explicit Sharing(const Attention& a)
      : queries(a.query_offsets.defined() ? 1 : a.query.size(2)),
        heads(a.query.size(1) / a.key.size(1)) {
    const BlockLists& lists = a.by_query;
    for (const at::Tensor& t : {lists.counts, lists.blocks, lists.full_counts, lists.full_blocks}) {
      if (t.defined() && t.size(1) > 1 && t.stride(1) != 0) heads = 1;
    }
  }

  int64_t rows() const { return queries * heads; }

  int64_t queries, heads;
};

// `share` scales the usual number of parts.
void few_on_cpu(const Attention& a, const Sharing& sharing, double share) {
  Extent parts(std::min<int64_t>(ceil_div(most_seen(a, false) * share, kCpuTurn), kMostCpuParts));
  Walk walk(a, false, sharing.queries, kCpuTurn);
  Extent blocks(walk.blocks());
  at::Tensor results = new_parts(a, parts.size);
  int64_t items = a.query.size(0) * a.query.size(1) * blocks.size * sharing.queries * parts.size;
  launch_walk(make_variant(a).set("KEYS", kCpuTurn), "attention/few_cpu.cl", "attend_to_part",
              items, a, walk, Extent(sharing.queries), blocks, Extent(sharing.heads), parts,
              results);
  merge_parts(a, results);
}

// How a work-group of kernels/attention/few_gpu.cl shares out its work.
struct Layout {
  int64_t group, piece, rows, keys, key_lanes, value_lanes;

  Layout(const Attention& a, const Variant& variant, int64_t sharing) : group(variant.group()) {
    int64_t widest = widest_piece(a.query.scalar_type());
    piece = std::min({widest, alignment_of(a.query), alignment_of(a.key), alignment_of(a.value)});
    int64_t key_pieces = power_of_two_from(a.key.size(3) / piece),
            value_pieces = power_of_two_from(a.value.size(3) / piece);
    // A work-item has at most this many loads in flight for the keys, and as many for the values.
    int64_t loads = piece == widest ? 4 : 8;
    keys = std::clamp<int64_t>(loads * group / std::max(key_pieces, value_pieces), 1, 64);
    // The neighbours that read a token take at least a cache line, and no work-item is left out.
    int64_t line = 8 * widest / piece, fewest = std::max(group / keys, std::min<int64_t>(group, 8));
    key_lanes = std::clamp(std::min({line, key_pieces, int64_t{32}}), fewest, group);
    value_lanes = std::clamp(value_pieces, fewest, group);
    // Narrow pieces take more registers for their addresses.
    int64_t most_rows =
        (piece == widest ? 8 : 4) / (variant.device.properties.registers <= Registers::few ? 2 : 1);
    rows = std::min({power_of_two_from(sharing), most_rows, group});
    // The queries and the shares of the scores take at most 28 KiB of local memory.
    int64_t row_bytes = key_pieces * piece * a.query.itemsize() + 4 * keys * key_lanes;
    while (rows > 1 && rows * row_bytes > 28 * 1024) rows /= 2;
  }
};

void few_on_gpu(const Attention& a, const Sharing& sharing, double share, Variant& variant) {
  Layout layout(a, variant, sharing.rows());
  set_piece(variant, a.query.scalar_type(), layout.piece);
  variant.set("ROWS", layout.rows).set("KEYS", layout.keys);
  variant.set("KEY_LANES", layout.key_lanes).set("VALUE_LANES", layout.value_lanes);
  variant.want_many_registers(layout.rows > 2);

  Walk walk(a, false, sharing.queries, layout.keys);
  bool is_causal = a.causal && !is_general(a);
  int64_t keys = is_causal ? std::min(a.key.size(2), a.query.size(2)) : most_seen(a, false);
  Extent blocks(walk.blocks()), bundles(ceil_div(sharing.rows(), layout.rows));
  int64_t groups = a.query.size(0) * a.query.size(1) / sharing.heads * blocks.size * bundles.size;
  // A few more turns take less time than the launch that merges parts.
  int64_t wanted = keys <= 4 * layout.keys
                       ? 1
                       : ceil_div(variant.device.properties.cores * kGroupsPerCore * share, groups);
  Extent parts(ceil_div(keys, round_up(ceil_div(keys, wanted), layout.keys)));
  at::Tensor results = parts.size > 1 ? new_parts(a, parts.size) : at::Tensor();
  variant.work = 1.0 * rows_of(a) * keys * (a.key.size(3) + a.value.size(3));
  launch_walk(variant, "attention/few_gpu.cl", "attend_to_part",
              groups * parts.size * variant.group(), a, walk, Extent(sharing.queries), blocks,
              to_int32(sharing.heads), bundles, parts, results);
  if (parts.size > 1) merge_parts(a, results);
}

}  // namespace

at::Tensor new_parts(const Attention& a, int64_t parts) {
  int64_t lanes = make_variant(a).lanes;
  return at::empty({rows_of(a), parts, round_up(a.value.size(3), lanes) + lanes},
                   a.logsumexp.options());
}

void merge_parts(const Attention& a, const at::Tensor& results) {
  Variant variant = make_variant(a);
  int32_t items = to_int32(results.size(0) * ceil_div(a.value.size(3), variant.lanes));
  int32_t parts = to_int32(results.size(1));
  variant.fit([&] {
    // Sixteen neighbours read a part together, and a slice takes four parts at a time.
    int32_t slices =
        std::min<int64_t>(ceil_div(variant.group(), 16), power_of_two_from(ceil_div(parts, 4)));
    variant.launch("attention/merge.cl", "merge_parts", to_int32(int64_t{items} * slices),
                   layout_of(a), a.out, a.logsumexp, parts, results, items, slices);
  });
}

void attend_few_queries(const Attention& a) {
  Sharing sharing(a);
  Contest contest = contest_of(
      a, c10::str("attention of few queries ", c10::getDtypeNames(a.query.scalar_type()).first));
  contest.plans = {{"usual", 0}, {"more parts", 1}, {"fewer parts", 2}};
  race_forward(a, contest, [&](size_t plan, const Attention& into) {
    double share = std::array{1.0, 2.0, 0.5}[plan];
    if (on_cpu_schedule()) return few_on_cpu(into, sharing, share);
    Variant variant = make_variant(a);
    variant.limit_group(128);
    variant.fit([&] { few_on_gpu(into, sharing, share, variant); });
  });
}

}  // namespace ocl::attention
