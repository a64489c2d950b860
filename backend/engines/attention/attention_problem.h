// An Attention as its kernels take it, and what their launches share.
#pragma once

#include "engines/attention/attention.h"
#include "engines/tuning/contest.h"

namespace ocl::attention {

inline Strides strides_of(const at::Tensor& t) {
  return t.defined() ? Strides{t.stride(0), t.stride(1), t.stride(2)} : Strides{};
}

inline AttentionLayout layout_of(const Attention& a) {
  return {.q = strides_of(a.query),
          .k = strides_of(a.key),
          .v = strides_of(a.value),
          .out = strides_of(a.out),
          .bias = strides_of(a.bias),
          .bias_key = a.bias.defined() ? a.bias.stride(3) : 0,
          .queries = to_int32(a.query.size(2)),
          .keys = to_int32(a.key.size(2)),
          .causal = a.causal,
          .heads = a.query.size(1),
          .group = a.query.size(1) / a.key.size(1)};
}

inline Variant make_variant(const Attention& a) {
  Variant variant(a.query.scalar_type());
  variant.type("BIAS", (a.bias.defined() ? a.bias : a.query).scalar_type());
  return variant;
}

template <class... Arguments>
void launch_forward(Variant variant, const char* file, const char* name, int64_t items,
                    const Attention& a, const Arguments&... arguments) {
  variant.set("WIDTH", a.query.size(3)).set("VALUE_WIDTH", a.value.size(3));
  variant.launch(file, name, to_int32(items), layout_of(a), a.query, a.key, a.value, a.bias, a.out,
                 a.logsumexp, a.scale, arguments...);
}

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
std::array<at::Tensor, 3> backward_on_cpu(const Attention& a, const at::Tensor& grad);
std::array<at::Tensor, 3> backward_on_gpu(const Attention& a, const at::Tensor& grad);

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
