// Tiled attention under the gpu schedule, forward and backward, on the matrix primitive.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>

#include "engines/attention/attention_plan.h"
#include "engines/attention/attention_problem.h"
#include "engines/reduce/reduce.h"
#include "runtime/tuning.h"

namespace ocl::attention {
namespace {

using matrix::Recipe;

constexpr int64_t kWidest = 512;
// The kernels find a tile's elements with 32-bit offsets.
constexpr int64_t kLongestStride = 1 << 22;
// A shorter split of the streamed tokens would not pay for merging its result.
constexpr int64_t kShortestSplit = 256;

at::Tensor in_close_rows(const at::Tensor& t) {
  return t.stride(3) == 1 && t.stride(2) < kLongestStride ? t : t.contiguous();
}

Attention in_close_rows(Attention a) {
  for (at::Tensor* t : {&a.query, &a.key, &a.value}) *t = in_close_rows(*t);
  if (a.bias.defined()) {
    auto span = [&](int d) {
      return std::min<int64_t>(a.bias.size(d) - 1, 128) * a.bias.stride(d);
    };
    to_int32(span(2) + span(3));
  }
  return a;
}

// In the same order as `like`, which makes undoing a model's transposes free.
at::Tensor new_gradient(const at::Tensor& like) {
  auto strides = at::infer_dense_strides(like.sizes(), like.strides());
  return strides[3] == 1 ? like.new_empty_strided(like.sizes(), strides)
                         : like.new_empty(like.sizes());
}

// One pass on its way to its kernel.
class Tiled {
 public:
  Tiled(const Attention& a, Pass pass, Recipe recipe, std::initializer_list<at::Tensor> others,
        int64_t largest_group)
      : a_(a), variant_(make_variant(a)) {
    int64_t tokens = (pass == Pass::key_gradient ? a.key : a.query).size(2);
    int64_t alignment = std::min(
        {alignment_of(a.query), alignment_of(a.key), alignment_of(a.value), alignment_of(a.out)});
    for (const at::Tensor& t : others) alignment = std::min(alignment, alignment_of(t));
    auto needs_of = [&](const Recipe& recipe) {
      return Needs{pass,
                   a.query.scalar_type(),
                   a.query.size(3),
                   a.value.size(3),
                   alignment < 4 ? 1 : std::min<int64_t>(alignment, recipe.widest_load()),
                   std::clamp<int64_t>(power_of_two_from(tokens), 16, 128),
                   a.bias.defined(),
                   a.dropout > 0,
                   largest_group};
    };
    if (plans_for(needs_of(recipe), recipe).empty()) recipe = matrix::recipes()[0];
    Needs needs = needs_of(recipe);
    plan_ = chosen(needs, recipe);
    plan_.define(variant_, needs);
    files_ = recipe.define(variant_,
                           pass == Pass::forward ? "attention/gpu.cl" : "attention/gradients.cl");
    variant_.set("SCALES_FIRST", needs.biased || !(static_cast<float>(a.scale) > 0));
    variant_.set("NATIVE_EXP", variant_.device.properties.has_accurate_exp);

    int64_t pairs = a.query.size(0) * (pass == Pass::key_gradient ? a.key : a.query).size(1);
    blocks = ceil_div(tokens, plan_.own);
    groups_ = pairs * blocks.size * plan_.parts;
    int64_t widths = 0;
    for (int64_t width : needs.scored()) widths += width * plan_.parts;
    for (int64_t width : needs.gathered()) widths += width;
    variant_.work = 1.0 * a.query.size(0) * a.query.size(1) * blocks.size * plan_.own *
                    (pass == Pass::key_gradient ? a.query : a.key).size(2) * widths;
  }

  // How many splits of the streamed tokens it takes to give each core 512 work-items, and to keep
  // a work-group from outlasting a watchdog.
  int64_t splits_of(int64_t streamed) const {
    const Properties& p = variant_.device.properties;
    int64_t filling = 512 / plan_.group * p.cores;
    int64_t needed = std::ceil(variant_.work / groups_ / group_budget_of(p));
    return std::max<int64_t>(
        1, std::min(std::max(filling / groups_, needed), streamed / kShortestSplit));
  }

  int64_t group() const { return plan_.group; }
  int64_t stream() const { return plan_.stream; }

  template <class... Arguments>
  void launch(const char* name, int64_t splits, const Arguments&... arguments) const {
    launch_forward(variant_, files_.c_str(), name, groups_ * splits * plan_.group, a_,
                   arguments...);
  }

  Extent blocks;

 private:
  const Plan& chosen(const Needs& needs, const Recipe& recipe) const {
    const std::vector<Plan>& plans = plans_for(needs, recipe);
    if (plans.empty())
      throw Unsupported("needs more local memory than " + variant_.device.label + " has");
    std::vector<std::string> names;
    for (const Plan& plan : plans) names.push_back(plan.name());
    const char* kinds[] = {"attention ", "attention query gradient ", "attention key gradient "};
    std::string key =
        c10::str(kinds[static_cast<int>(needs.pass)], c10::getDtypeNames(needs.dtype).first,
                 " width", size_class(std::max(needs.width, needs.value_width), {64, 128, 256}),
                 " tokens", size_class(needs.most_own, {64}), recipe.key_suffix());
    return plans[choose(variant_.device, key, names, 0)];
  }

  const Attention& a_;
  Variant variant_;
  Plan plan_;
  std::string files_;
  int64_t groups_;
};

// Gives `launch` the pass, and again with smaller work-groups if the driver refuses its kernel
// those.
void with_pass(const Attention& a, Pass pass, const Recipe& recipe,
               std::initializer_list<at::Tensor> others,
               c10::function_ref<void(const Tiled&)> launch) {
  for (int64_t largest_group = current_device().group_size;;) {
    Tiled tiled(a, pass, recipe, others, largest_group);
    try {
      return launch(tiled);
    } catch (const Oversized&) {
      if ((largest_group = tiled.group() / 2) < 32) throw;
    }
  }
}

void attend_with(const Attention& a, const Tiled& pass) {
  int64_t keys = a.key.size(2), splits = a.causal || a.dropout > 0 ? 1 : pass.splits_of(keys);
  int64_t split_keys = round_up(ceil_div(keys, splits), pass.stream());
  splits = ceil_div(keys, split_keys);
  at::Tensor unfinished = splits > 1 ? new_parts(a, splits) : at::Tensor();
  pass.launch("attention", splits, pass.blocks, Extent(splits), to_int32(split_keys), unfinished,
              1 - a.dropout, Draw{.wanted = a.dropout > 0}, a.generator);
  if (splits > 1) merge_parts(a, unfinished);
}

void backward_with(const Attention& a, const at::Tensor& grad, const at::Tensor& dq,
                   const at::Tensor& dk, const at::Tensor& dv, const Recipe& recipe) {
  GradientStrides strides{strides_of(grad), strides_of(dq), strides_of(dk), strides_of(dv)};
  at::Tensor statistics = a.logsumexp.new_empty(
      {a.query.size(0), a.query.size(1), 2 + a.bias.defined(), round_up(a.query.size(2), 4)});
  with_pass(a, Pass::query_gradient, recipe, {grad}, [&](const Tiled& by_query) {
    by_query.launch("attention_query_gradient", 1, strides, grad, statistics, 1 - a.dropout,
                    a.generator, by_query.blocks, dq);
  });

  int64_t key_row = round_up(dk.size(3), 4), row = key_row + round_up(dv.size(3), 4);
  at::Tensor unfinished;
  with_pass(a, Pass::key_gradient, recipe, {grad}, [&](const Tiled& by_key) {
    int64_t splits = by_key.splits_of(a.query.size(1) / a.key.size(1) * a.query.size(2));
    unfinished = splits > 1
                     ? statistics.new_empty({dk.size(0), dk.size(1), dk.size(2), splits, row})
                     : at::Tensor();
    by_key.launch("attention_key_gradient", splits, strides, grad, statistics, 1 - a.dropout,
                  a.generator, by_key.blocks, Extent(splits), dk, dv, unfinished);
  });
  if (!unfinished.defined()) return;
  auto finish = [&](const at::Tensor& out, int64_t first, double factor) {
    reduce({Reduction::sum, "x0", "total * p"}, {out.unsqueeze(3)},
           {unfinished.narrow(4, first, out.size(3))}, at::kFloat, factor);
  };
  finish(dk, 0, a.scale), finish(dv, key_row, 1 / (1 - a.dropout));
}

}  // namespace

bool fits_on_gpu(int64_t width, int64_t value_width) {
  // No other case needs more than this one.
  Needs needs{Pass::key_gradient,         at::kFloat, width, value_width, 1, 16, true, true,
              current_device().group_size};
  return std::max(width, value_width) <= kWidest && !plans_for(needs, matrix::recipes()[0]).empty();
}

void attend_on_gpu(const Attention& given) {
  Attention a = in_close_rows(given);
  matrix::with_recipe(a.query.scalar_type(), [&](const Recipe& recipe) {
    with_pass(a, Pass::forward, recipe, {}, [&](const Tiled& pass) { attend_with(a, pass); });
  });
}

std::array<at::Tensor, 3> backward_on_gpu(const Attention& given, const at::Tensor& given_grad) {
  Attention a = in_close_rows(given);
  a.out = in_close_rows(a.out);
  at::Tensor grad = in_close_rows(given_grad);
  at::Tensor dq = new_gradient(a.query), dk = new_gradient(a.key), dv = new_gradient(a.value);
  matrix::with_recipe(a.query.scalar_type(),
                      [&](const Recipe& recipe) { backward_with(a, grad, dq, dk, dv, recipe); });
  return {dq, dk, dv};
}

}  // namespace ocl::attention
