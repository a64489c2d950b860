// scaled_dot_product_attention for inputs that are not 4-D, or whose batches broadcast. PyTorch
// hands them to the fused operator as they are, and traces that operator only for 4-D. So they are
// folded into [batch, heads, tokens, width] first, above autograd. Everything else, bad arguments
// too, goes unchanged to PyTorch's own function.
#include <ATen/SDPBackend.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <ATen/ops/scaled_dot_product_attention_ops.h>
#include <ATen/ops/where.h>

#include "generated/attention.h"
#include "ops/attention_derivatives.h"

namespace ocl::ops {
namespace {

using Sizes = c10::SymDimVector;

// Whether the fused operator can stand in for the composition, which has rules for function
// transforms, forward derivatives and tensor subclasses, and needs no size to be known.
bool is_ordinary(Tensor tensor, bool tracing) {
  return !is_transformed(tensor) && !tensor.is_nested() &&
         (tracing || (tensor.key_set() & at::kTensorSubclassLike).empty()) &&
         std::ranges::all_of(tensor.sym_sizes(), &c10::SymInt::has_hint);
}

at::Tensor with_rank(at::Tensor tensor, int64_t rank) {
  while (tensor.dim() < rank) tensor = tensor.unsqueeze(0);
  return tensor;
}

// Widens `size` to broadcast with `other`, and returns whether they do.
bool broadcast(c10::SymInt& size, const c10::SymInt& other) {
  if (size == 1) size = other;
  return other == 1 || size == other;
}

// Inputs of one rank, at least 4, whose leading dimensions fold into a batch and heads.
class Folding {
 public:
  Folding(Tensor q, Tensor k, Tensor v, Tensor mask)
      : rank_(std::max({q.dim(), k.dim(), v.dim()})),
        head_(std::max<int64_t>(rank_, 4) - 3),
        q_(with_rank(q, head_ + 3)),
        k_(with_rank(k, head_ + 3)),
        v_(with_rank(v, head_ + 3)),
        mask_(mask.defined() ? with_rank(mask, head_ + 3) : mask) {}

  // Finds the leading sizes of the result. Returns false for shapes that PyTorch refuses.
  bool broadcasts(bool grouped) {
    for (int64_t d = 0; d <= head_; ++d) {
      c10::SymInt size = q_.sym_size(d);
      auto fits = [&](Tensor t) {
        return grouped && d == head_ ? size % t.sym_size(d) == 0 : broadcast(size, t.sym_size(d));
      };
      if (!fits(k_) || !mask_fits(d, size) || !fits(v_)) return false;
      sizes_.push_back(size);
    }
    return mask_fits(-2, q_.sym_size(-2)) && mask_fits(-1, k_.sym_size(-2));
  }

  // The query, the key, the value and the mask.
  std::array<at::Tensor, 4> fold() {
    for (int64_t d = 0; mask_.defined() && d < mask_.dim(); ++d) {
      if (mask_.sym_size(d) != 1 && mask_.sym_stride(d) == 0) mask_ = mask_.narrow(d, 0, 1);
    }
    arrange();
    c10::SymInt heads = sizes_.back(), shared = k_.sym_size(head_);
    if (!broadcast(shared, v_.sym_size(head_))) {
      shared = heads;
      for (at::Tensor* t : {&k_, &v_})
        *t = t->repeat_interleave_symint(heads / t->sym_size(head_), head_);
    }
    return {folded(q_, heads), folded(k_, shared), folded(v_, shared),
            mask_.defined() ? folded(mask_, heads, /*may_broadcast=*/true) : mask_};
  }

  // Contiguous, as the composition's result is.
  at::Tensor unfold(Tensor out) const {
    Sizes sizes;
    at::DimVector back(order_.size());
    for (int64_t i = 0; i < std::ssize(order_); ++i) {
      sizes.push_back(i <= head_ ? sizes_[order_[i]] : out.sym_size(i - head_ + 1));
      back[order_[i]] = i;
    }
    at::Tensor whole = out.reshape_symint(sizes).permute(back).contiguous();
    return at::_unsafe_view_symint(whole, whole.sym_sizes().slice(whole.dim() - rank_));
  }

 private:
  bool mask_fits(int64_t d, const c10::SymInt& size) const {
    return !mask_.defined() || mask_.sym_size(d) == 1 || mask_.sym_size(d) == size;
  }

  // The last leading dimension is the heads, and the others are the batch. A mask of queries by
  // keys that spans only some of those would have to be copied for the rest. Then the dimensions
  // that it treats as it does the heads join the heads.
  void arrange() {
    bool spans_some = false, skips_some = false;
    if (mask_.defined() && mask_.sym_size(-2) != 1 && mask_.sym_size(-1) != 1) {
      for (int64_t d = 0; d < head_; ++d) {
        if (sizes_[d] != 1) (mask_.sym_size(d) == 1 ? skips_some : spans_some) = true;
      }
    }
    at::DimVector inner;
    for (int64_t d = 0; d < head_; ++d) {
      bool joins =
          spans_some && skips_some && (mask_.sym_size(d) == 1) == (mask_.sym_size(head_) == 1);
      (joins ? inner : order_).push_back(d);
    }
    batch_rank_ = std::ssize(order_);
    order_.append(inner);
    order_.append({head_, head_ + 1, head_ + 2});
  }

  at::Tensor folded(Tensor tensor, const c10::SymInt& heads, bool may_broadcast = false) const {
    at::Tensor arranged = tensor.permute(order_);
    Sizes expanded(arranged.sym_sizes()), sizes{1, 1, tensor.sym_size(-2), tensor.sym_size(-1)};
    bool whole[2] = {!may_broadcast, !may_broadcast};
    for (int64_t i = 0; may_broadcast && i <= head_; ++i)
      whole[i >= batch_rank_] |= expanded[i] != 1;
    for (int64_t i = 0; i <= head_; ++i) {
      if (whole[i >= batch_rank_]) expanded[i] = i == head_ ? heads : sizes_[order_[i]];
      sizes[i >= batch_rank_] *= expanded[i];
    }
    return arranged.expand_symint(expanded).reshape_symint(sizes);
  }

  const int64_t rank_, head_;  // the result's rank; the dimension of the heads
  at::Tensor q_, k_, v_, mask_;
  Sizes sizes_;
  at::DimVector order_;  // of the dimensions: the batch's, then the heads', then the last two
  int64_t batch_rank_ = 0;
};

// Undefined if PyTorch's own function should serve the arguments.
at::Tensor try_folded(Tensor query, Tensor key, Tensor value, Tensor mask, double dropout,
                      bool causal, std::optional<double> scale, bool grouped) {
  if (query.is_nested() || key.is_nested() || value.is_nested()) return {};
  bool tracing =
      c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE).has_value();
  bool records = !tracing && at::GradMode::is_enabled() &&
                 (query.requires_grad() || key.requires_grad() || value.requires_grad());
  bool is_folded = query.dim() == 4 && key.dim() == 4 && value.dim() == 4 &&
                   query.sym_size(0) == key.sym_size(0) && key.sym_size(0) == value.sym_size(0) &&
                   key.sym_size(1) == value.sym_size(1) &&
                   (grouped || query.sym_size(1) == key.sym_size(1));
  if (is_folded && !records) return {};
  auto serves = [&](Tensor t) {
    return t.device() == query.device() && is_ordinary(t, tracing) && t.sym_numel() != 0;
  };
  for (const at::Tensor* tensor : {&query, &key, &value}) {
    if (!serves(*tensor) || tensor->dim() < 2 + grouped) return {};
  }
  if (mask.defined()) {
    at::ScalarType dtype = mask.scalar_type();
    bool known = dtype == at::kBool || dtype == at::kFloat || dtype == query.scalar_type();
    if (!known || !serves(mask) || mask.dim() > std::max(query.dim(), key.dim())) return {};
  }
  auto try_fused = [&](Tensor q, Tensor k, Tensor v, at::Tensor bias) {
    if (_fused_sdp_choice(q, k, v, bias, dropout, causal, scale, /*grouped=*/true) !=
        static_cast<int64_t>(at::SDPBackend::overrideable)) {
      return at::Tensor();
    }
    if (bias.defined() && bias.scalar_type() == at::kBool)
      bias = at::where(bias, 0.0, at::scalar_tensor(-INFINITY, q.options()));
    return attend_like_composition(q, k, v, bias, dropout, causal, scale, records);
  };
  if (is_folded) return try_fused(query, key, value, mask);
  Folding folding(query, key, value, mask);
  if (!folding.broadcasts(grouped)) return {};
  auto [q, k, v, bias] = folding.fold();
  at::Tensor out = try_fused(q, k, v, bias);
  if (!out.defined()) return {};
  // PyTorch composes these shapes, and then lets the caller change the result in place.
  return folding.unfold(records ? out.clone(at::MemoryFormat::Contiguous) : out);
}

}  // namespace

at::Tensor scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Optional mask,
                                        double dropout, bool causal, std::optional<double> scale,
                                        bool grouped) {
  at::Tensor out =
      try_folded(query, key, value, or_undefined(mask), dropout, causal, scale, grouped);
  return out.defined() ? out
                       : at::native::scaled_dot_product_attention(query, key, value, mask, dropout,
                                                                  causal, scale, grouped);
}

// Inference mode skips autograd's key. A kernel at the device's own key would stop export from
// decomposing the operator, so this one is at the last key before any device's.
void without_autograd(Op op, c10::DispatchKeySet keys, Stack* stack) {
  using Keys = c10::DispatchKeySet;
  keys = keys & Keys(Keys::FULL_AFTER, c10::DispatchKey::BackendSelect);
  if (keys.highestPriorityTypeId() != c10::DispatchKey::PrivateUse1)
    return op.redispatchBoxed(keys, stack);
  c10::KernelFunction::makeFromUnboxedRuntimeFunction(&scaled_dot_product_attention)
      .callBoxed(op, keys, stack);
}

}  // namespace ocl::ops
