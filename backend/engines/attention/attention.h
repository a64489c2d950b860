// Attention in memory that grows linearly with the number of tokens.
#pragma once

#include "launch/variant.h"

namespace ocl {

// Tensors are [batch, heads, tokens, width], with a contiguous last dimension, and none is empty.
// The key and the value may have fewer heads than the query.
struct Attention {
  at::Tensor query, key, value;
  at::Tensor bias;  // optional: [batch, heads, queries, keys], of any strides
  double scale, dropout;
  bool causal;
  at::Tensor out;
  at::Tensor logsumexp;  // float32 [batch, heads, queries], contiguous
  at::Tensor generator;  // two int64: the state that dropout used
};

// Whether the device has room for heads this wide.
bool attention_fits(int64_t width, int64_t value_width);

// Fills `out`, `logsumexp` and, with dropout, `generator`.
void attend(const Attention& attention);

// The gradients of the query, the key and the value.
std::array<at::Tensor, 3> attend_backward(const Attention& attention, const at::Tensor& grad);

}  // namespace ocl
