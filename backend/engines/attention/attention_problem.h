// An Attention as its kernels take it, and what their launches share.
#pragma once

#include <numbers>

#include "engines/attention/attention_walk.h"
#include "engines/tuning/contest.h"

namespace ocl::attention {

inline Strides strides_of(const at::Tensor& t) {
  return t.defined() ? Strides{t.stride(0), t.stride(1), t.stride(2)} : Strides{};
}

// Each is one query of one head.
inline int64_t rows_of(const Attention& a) { return a.query.numel() / a.query.size(3); }

inline AttentionLayout layout_of(const Attention& a) {
  Strides k = strides_of(a.key), v = strides_of(a.value);
  if (a.pages.defined()) k.batch = v.batch = 0;
  return {.q = strides_of(a.query),
          .k = k,
          .v = v,
          .out = strides_of(a.out),
          .bias = strides_of(a.bias),
          .bias_key = a.bias.defined() ? a.bias.stride(3) : 0,
          .largest = a.logsumexp.dim() == 4 ? a.logsumexp.stride(0) : 0,
          .queries = to_int32(a.query.size(2)),
          .keys = to_int32(keys_of(a)),
          .causal = a.causal,
          .unit = a.in_base_two ? std::numbers::log2e_v<float> : 1,
          .heads = a.query.size(1),
          .group = a.query.size(1) / a.key.size(1)};
}

inline Variant make_variant(const Attention& a) {
  Variant variant(a.query.scalar_type());
  variant.type("BIAS", (a.bias.defined() ? a.bias : a.query).scalar_type());
  variant.set("WIDTH", a.query.size(3)).set("VALUE_WIDTH", a.value.size(3));
  return variant;
}

// The kernels of walk.cl start with the same parameters, and end with the walk's.
template <class... Arguments>
void launch_walk(Variant variant, const char* file, const char* name, int64_t items,
                 const Attention& a, const Walk& walk, const Arguments&... arguments) {
  walk.define(variant);
  variant.launch(file, name, to_int32(items), layout_of(a), a.query, a.key, a.value, a.bias, a.out,
                 a.logsumexp, a.scale, arguments..., walk);
}

// The result's gradient, with a contiguous last dimension, and room for the three that it gives.
struct Gradients {
  at::Tensor grad, dq, dk, dv;

  GradientStrides strides() const {
    return {strides_of(grad), strides_of(dq), strides_of(dk), strides_of(dv)};
  }
};

// The most elements, a power of two, that every row starts and ends on a multiple of.
inline int64_t alignment_of(const at::Tensor& t) {
  int64_t all = t.size(3) | reinterpret_cast<uintptr_t>(t.const_data_ptr()) / t.itemsize();
  for (int d = 0; d < 3; ++d) all |= t.size(d) > 1 ? t.stride(d) : 0;
  return all & -all;
}

// Each schedule's tiled kernels, for the functions of attention.h.
bool fits_on_cpu(int64_t width, int64_t value_width);
bool fits_on_gpu(int64_t width, int64_t value_width);
void attend_on_cpu(const Attention& a);
void attend_on_gpu(const Attention& a);
void backward_on_cpu(const Attention& a, const Gradients& gradients);
void backward_on_gpu(const Attention& a, const Gradients& gradients);

// For up to this many queries, a kernel without tiles reads the keys faster.
constexpr int64_t kFewQueries = 4;
void attend_few_queries(const Attention& a);

// Room for each query's result over each part of the keys; see kernels/attention/merge.cl.
at::Tensor new_parts(const Attention& a, int64_t parts);
void merge_parts(const Attention& a, const at::Tensor& results);

// A contest without its plans. Dropout draws anew each time, so it cannot be run twice.
Contest contest_of(const Attention& a, std::string key);

// Runs one of the forward pass. `compute` gets a copy of `a`.
void race_forward(const Attention& a, const Contest& contest,
                  c10::function_ref<void(size_t plan, const Attention& into)> compute);

}  // namespace ocl::attention
