// Attention in memory that grows linearly with the number of tokens, and in time that follows the
// keys which each query sees.
#pragma once

#include <variant>

#include "launch/variant.h"

namespace ocl {

// A BlockMask's lists of blocks, for one kind of token. The counts are [batch, heads, rows of
// blocks], and the blocks have one more dimension. The full ones are optional.
struct BlockLists {
  at::Tensor counts, blocks, full_counts, full_blocks;
  int64_t size = 0;  // the tokens in a row
};

// Code for kernels/attention/mods.cl. It calls what it has captured c0, c1 and so on.
struct Mods {
  std::string score, derivative, mask;
  std::vector<std::variant<int64_t, double, at::Tensor>> captured;
};

// Tensors are [batch, heads, tokens, width], with a contiguous last dimension, and none is empty.
// The key and the value may have fewer heads than the query.
struct Attention {
  at::Tensor query, key, value;
  at::Tensor bias;  // optional: [batch, heads, queries, keys], of any strides
  double scale, dropout;
  bool causal;
  at::Tensor out;
  at::Tensor logsumexp;  // float32 [batch, heads, queries], contiguous; or two, with largest scores
  at::Tensor generator;  // two int64: the state that dropout used

  // The rest is optional, and goes with no bias. The tables are contiguous int32 or int64, and the
  // kernels check their entries.

  // A query sees so many keys on each side of its own place, if that is not negative. The first
  // query's place is the first key, or else the last one's is the last.
  int64_t behind = -1, ahead = -1;
  bool from_the_end = false;

  // Where each sequence starts, and the last ends, in a batch of one.
  at::Tensor query_offsets, key_offsets;
  int64_t most_queries = 0, most_keys = 0;  // in one sequence, if known. Only speed depends on them

  // These three have no backward pass. A sequence has `key_counts + added_keys` keys, and skips
  // `padding` of them. With `pages`, [sequence, its page], the key's and value's batches are pages.
  at::Tensor key_counts, padding, pages;
  int64_t added_keys = 0;

  BlockLists by_query, by_key;
  Mods mods;
  bool in_base_two = false;    // of `logsumexp`
  at::Tensor logsumexp_grads;  // for a backward pass: contiguous float32
};

// Whether the device has room for heads this wide.
bool attention_fits(int64_t width, int64_t value_width);

// Fills `out`, `logsumexp` and, with dropout, `generator`.
void attend(const Attention& attention);

// The gradients of the query, the key and the value.
std::array<at::Tensor, 3> attend_backward(const Attention& attention, const at::Tensor& grad);

}  // namespace ocl
