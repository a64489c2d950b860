// The host's side of kernels/attention/walk.cl and mods.cl.
#pragma once

#include "engines/attention/attention.h"

namespace ocl::attention {

// Whether it is more than a dense batch with a bias and a causal mask.
bool is_general(const Attention& a);

// With pages, as many as a sequence's can hold.
int64_t keys_of(const Attention& a);

// For planning: the most queries in a sequence, and the most tokens that one of the other kind
// sees.
int64_t longest_query(const Attention& a);
int64_t most_seen(const Attention& a, bool owns_keys);

// How one launch goes through the tokens.
class Walk {
 public:
  // A work-group has `own` tokens, and meets `stream` others in a turn.
  Walk(const Attention& a, bool owns_keys, int64_t own, int64_t stream);

  // The work-groups for each batch and head.
  int64_t blocks() const;

  void define(Variant& variant) const;
  void pass(const Variant& variant, Launch& call) const;  // GIVEN_PARAMETERS

 private:
  using Named = std::pair<const char*, const at::Tensor*>;
  c10::SmallVector<Named, 8> tables() const;
  Visibility visibility() const;

  const Attention& a_;
  const bool owns_keys_;
  const int64_t own_, stream_;
  const BlockLists &own_lists_, &other_lists_;
};

}  // namespace ocl::attention
