#include "engines/attention/attention_walk.h"

#include "runtime/faults.h"

namespace ocl::attention {
namespace {

// A window this wide hides nothing, and sums of it and of a few places stay within 32 bits.
constexpr int64_t kEndless = 1 << 29, kMostTokens = kEndless / 2;

constexpr const char* kMessages[ATTENTION_ERRORS] = {
    "attention: the sequences' offsets must not decrease, and must lie within the tokens",
    "attention: a sequence's count of keys, or its padding, is negative or more than it has room "
    "for",
    "attention: a sequence's page, or its row of the cache, is out of range",
    "flex_attention: a count or an index in the BlockMask is out of range",
    "flex_attention: score_mod or mask_mod indexed a tensor out of range, or divided an integer by "
    "zero"};

BlockList list_of(const at::Tensor& counts, const at::Tensor& blocks) {
  BlockList list{};
  if (!counts.defined()) return list;
  to_int32(std::max(counts.storage().nbytes(), blocks.storage().nbytes()) / sizeof(int32_t));
  std::ranges::copy(counts.strides(), list.counts),
      std::ranges::copy(blocks.strides(), list.blocks);
  list.most = blocks.size(3);
  return list;
}

bool fits_int(int64_t number) { return number == static_cast<int32_t>(number); }

}  // namespace

bool is_general(const Attention& a) {
  return a.behind >= 0 || a.ahead >= 0 || a.query_offsets.defined() || a.key_counts.defined() ||
         a.padding.defined() || a.pages.defined() || a.by_query.counts.defined() ||
         !a.mods.score.empty() || !a.mods.mask.empty() || a.in_base_two;
}

int64_t keys_of(const Attention& a) {
  return a.key.size(2) * (a.pages.defined() ? a.pages.size(1) : 1);
}

int64_t longest_query(const Attention& a) {
  int64_t all = a.query.size(2);
  if (!a.query_offsets.defined()) return all;
  // Decoding has about a query for each sequence.
  return a.most_queries > 0              ? std::min(a.most_queries, all)
         : all < a.query_offsets.numel() ? 1
                                         : all;
}

int64_t most_seen(const Attention& a, bool owns_keys) {
  int64_t most = owns_keys         ? longest_query(a)
                 : a.most_keys > 0 ? std::min(a.most_keys, keys_of(a))
                                   : keys_of(a);
  if (a.behind < 0 || a.ahead < 0) return most;
  return std::min(most, std::min(a.behind, kEndless) + std::min(a.ahead, kEndless) + 1);
}

Walk::Walk(const Attention& a, bool owns_keys, int64_t own, int64_t stream)
    : a_(a),
      owns_keys_(owns_keys),
      own_(own),
      stream_(stream),
      own_lists_(owns_keys ? a.by_key : a.by_query),
      other_lists_(owns_keys ? a.by_query : a.by_key) {}

int64_t Walk::blocks() const {
  int64_t tokens = (owns_keys_ ? a_.key : a_.query).size(2);
  if (a_.query_offsets.defined() && own_ > 1) return tokens / own_ + a_.query_offsets.numel() + 1;
  if (!own_lists_.counts.defined()) return ceil_div(tokens, own_);
  return ceil_div(tokens, own_lists_.size) * ceil_div(own_lists_.size, own_);
}

c10::SmallVector<Walk::Named, 8> Walk::tables() const {
  c10::SmallVector<Named, 8> present;
  for (Named table : {Named{"query_offsets", &a_.query_offsets},
                      {"key_offsets", &a_.key_offsets},
                      {"key_counts", &a_.key_counts},
                      {"padding", &a_.padding},
                      {"pages", &a_.pages},
                      {"partial_counts", &own_lists_.counts},
                      {"partial_blocks", &own_lists_.blocks},
                      {"full_counts", &own_lists_.full_counts},
                      {"full_blocks", &own_lists_.full_blocks},
                      {"logsumexp_grads", &a_.logsumexp_grads}}) {
    if (table.second->defined()) present.push_back(table);
  }
  return present;
}

void Walk::define(Variant& variant) const {
  const Mods& mods = a_.mods;
  variant.set("GENERAL", is_general(a_));
  variant.set("PACKED", a_.query_offsets.defined()).set("PACKED_KEYS", a_.key_offsets.defined());
  variant.set("COUNTED", a_.key_counts.defined()).set("LEFT_PADDED", a_.padding.defined());
  variant.set("PAGED", a_.pages.defined()).set("EXTRA_GRADIENT", a_.logsumexp_grads.defined());
  variant.set("LISTED", own_lists_.counts.defined());
  variant.set("LISTS_FULL", own_lists_.full_counts.defined());
  variant.set("MODIFIES", !mods.score.empty()).set("MASKS", !mods.mask.empty());
  variant.set("NATIVE_EXP", variant.device.properties.has_accurate_exp);
  if (!is_general(a_)) return;
  // A forward pass has no use for the derivative, and so is the same program with it or without.
  variant.set("SCORE_MOD", mods.score).set("MASK_MOD", mods.mask);
  variant.set("DERIVATIVE", mods.derivative.empty() ? "return 1" : mods.derivative);
  std::string given;
  auto add_tensor = [&](std::string_view name, const at::Tensor& tensor) {
    given += c10::str("TENSOR(", short_name(tensor.scalar_type()), ", ", name, ") ");
  };
  for (auto [name, table] : tables()) add_tensor(name, *table);
  for (size_t i = 0; i < mods.captured.size(); ++i) {
    const auto& each = mods.captured[i];
    if (auto tensor = std::get_if<at::Tensor>(&each)) {
      add_tensor(c10::str("c", i), *tensor);
      continue;
    }
    auto whole = std::get_if<int64_t>(&each);
    given += c10::str("NUMBER(",
                      !whole             ? "float"
                      : fits_int(*whole) ? "int"
                                         : "long",
                      ", c", i, ") ");
  }
  variant.set("GIVEN(TENSOR, NUMBER)", given);
}

Visibility Walk::visibility() const {
  if (std::max(a_.query.size(2), keys_of(a_)) > kMostTokens) to_int32(INT64_MAX);
  auto reach = [](int64_t given) { return given < 0 ? kEndless : std::min(given, kEndless); };
  Visibility seen{};
  static const auto codes = [] {
    std::array<int64_t, ATTENTION_ERRORS> all;
    std::ranges::transform(kMessages, all.begin(), fault_code);
    return all;
  }();
  std::ranges::copy(codes, seen.messages);
  seen.behind = reach(a_.behind), seen.ahead = a_.causal ? 0 : reach(a_.ahead);
  seen.from_the_end = a_.from_the_end, seen.alignment = a_.dropout > 0 ? 4 : 1;
  seen.added_keys = to_int32(a_.added_keys);
  if (a_.query_offsets.defined()) seen.sequences = to_int32(a_.query_offsets.numel() - 1);
  if (a_.pages.defined()) {
    seen.key_page = a_.key.stride(0), seen.value_page = a_.value.stride(0);
    seen.block_size = a_.key.size(2), seen.most_pages = a_.pages.size(1);
    seen.most_blocks = to_int32(a_.key.size(0));
  }
  if (own_lists_.counts.defined()) {
    seen.partial = list_of(own_lists_.counts, own_lists_.blocks);
    seen.full = list_of(own_lists_.full_counts, own_lists_.full_blocks);
    seen.own_block_size = own_lists_.size, seen.block_size = other_lists_.size;
    seen.own_shares = ceil_div(own_lists_.size, own_);
    int64_t columns = ceil_div((owns_keys_ ? a_.query : a_.key).size(2), other_lists_.size);
    seen.most_blocks = std::max<int64_t>({columns, seen.partial.most, seen.full.most});
  }
  seen.shares = ceil_div(seen.block_size, stream_);
  return seen;
}

void Walk::pass(const Variant& variant, Launch& call) const {
  if (!is_general(a_)) return variant.pass(call, int32_t{0});
  variant.pass(call, visibility());
  variant.pass(call, Faults{});
  for (auto [name, table] : tables()) variant.pass(call, *table);
  for (const auto& each : a_.mods.captured) {
    auto whole = std::get_if<int64_t>(&each);
    if (whole && fits_int(*whole)) {
      variant.pass(call, static_cast<int32_t>(*whole));
    } else {
      std::visit([&](const auto& value) { variant.pass(call, value); }, each);
    }
  }
}

}  // namespace ocl::attention
