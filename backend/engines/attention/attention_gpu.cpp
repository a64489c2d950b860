// Tiled attention under the gpu schedule, forward and backward, on the matrix primitive.
#include "engines/attention/attention_plan.h"
#include "engines/attention/attention_problem.h"
#include "runtime/tuning.h"

namespace ocl::attention {
namespace {

using matrix::Recipe;

constexpr int64_t kWidest = 512;
// The kernels find a tile's elements with 32-bit offsets.
constexpr int64_t kLongestStride = 1 << 22;
// A shorter split of the streamed tokens would not pay for merging its result.
constexpr int64_t kShortestSplit = 256;
constexpr int64_t kDecoded = 32;  // the most queries, as in speculative decoding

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

// The tokens that a work-group may have of its own, and those that a turn may have.
std::pair<int64_t, int64_t> most_tokens(const Attention& a, bool owns_keys) {
  int64_t own = (owns_keys ? a.key : a.query).size(2), stream = INT32_MAX;
  if (a.query_offsets.defined()) own = 2 * ceil_div(own, a.query_offsets.numel() - 1);
  if (a.pages.defined()) stream = a.key.size(2);
  if (a.by_query.counts.defined()) {
    own = a.by_query.size, stream = a.by_key.size;
    if (owns_keys) std::swap(own, stream);
  }
  auto tile = [](int64_t tokens) {
    return std::clamp<int64_t>(power_of_two_from(tokens), 16, 128);
  };
  return {tile(own), tile(stream)};
}

// One launch's share of the work.
struct Job {
  Pass pass;
  bool for_keys = true, for_values = true;
};

// What a job needs of a plan, for a recipe.
Needs needs_of(const Attention& a, Job job, const Recipe& recipe, const at::Tensor& grad,
               int64_t largest_group) {
  Pass pass = job.pass;
  auto [most_own, most_streamed] = most_tokens(a, pass == Pass::key_gradient);
  int64_t alignment = std::min(
      {alignment_of(a.query), alignment_of(a.key), alignment_of(a.value), alignment_of(a.out)});
  if (grad.defined()) alignment = std::min(alignment, alignment_of(grad));
  return {pass,
          a.query.scalar_type(),
          a.query.size(3),
          a.value.size(3),
          alignment < 4 ? 1 : std::min<int64_t>(alignment, recipe.widest_load()),
          most_own,
          most_streamed,
          a.bias.defined(),
          a.dropout > 0,
          is_general(a),
          !a.mods.score.empty() || !a.mods.mask.empty(),
          largest_group,
          job.for_keys,
          job.for_values};
}

// How a plan cuts a pass into work-groups.
struct Cut {
  Cut(const Attention& a, const Needs& needs, const Plan& plan) {
    bool owns_keys = needs.pass == Pass::key_gradient;
    blocks = Walk(a, owns_keys, plan.own, plan.stream).blocks();
    groups = a.query.size(0) * (owns_keys ? a.key : a.query).size(1) * blocks.size * plan.parts;
    int64_t others = most_seen(a, owns_keys);
    int64_t widths = 0;
    for (int64_t width : needs.scored()) widths += width * plan.parts;
    for (int64_t width : needs.gathered()) widths += width;
    work = 1.0 * a.query.size(0) * a.query.size(1) * blocks.size * plan.own * others * widths;

    // The streamed tokens are split to give each core 512 work-items, and to keep a work-group from
    // outlasting a watchdog. Under GENERAL, `work` may be far too high for the second purpose, and
    // only a forward pass that decodes is split.
    bool splits_keys =
        !a.causal && a.dropout == 0 && (!needs.general || longest_query(a) <= kDecoded);
    if (needs.pass == Pass::query_gradient || (!owns_keys && !splits_keys)) return;
    const Properties& p = current_device().properties;
    int64_t streamed = others * (owns_keys ? a.query.size(1) / a.key.size(1) : 1);
    int64_t filling = 512 / plan.group * p.cores;
    int64_t needed = needs.general ? 1 : std::ceil(work / groups / group_budget_of(p));
    splits = std::max<int64_t>(
        1, std::min(std::max(filling / groups, needed), streamed / kShortestSplit));
  }

  Extent blocks;
  int64_t groups, splits = 1;
  double work;
};

// One pass on its way to its kernel.
class Tiled : public Cut {
 public:
  Tiled(const Attention& a, const Needs& needs, const Recipe& recipe, const Plan& plan)
      : Cut(a, needs, plan),
        plan_(plan),
        owns_keys_(needs.pass == Pass::key_gradient),
        variant_(make_variant(a)) {
    Pass pass = needs.pass;
    plan_.define(variant_, needs);
    files_ = recipe.define(variant_,
                           pass == Pass::forward ? "attention/gpu.cl" : "attention/gradients.cl");
    variant_.set("SCALES_FIRST",
                 needs.biased || !a.mods.score.empty() || !(static_cast<float>(a.scale) > 0));
    variant_.work = work;
  }

  int64_t stream() const { return plan_.stream; }

  template <class... Arguments>
  void launch(const Attention& a, const char* name, int64_t splits,
              const Arguments&... arguments) const {
    launch_walk(variant_, files_.c_str(), name, groups * splits * plan_.group, a,
                Walk(a, owns_keys_, plan_.own, plan_.stream), arguments...);
  }

 private:
  const Plan& plan_;
  const bool owns_keys_;
  Variant variant_;
  std::string files_;
};

Contest contest_among(const std::vector<Plan>& plans, const Attention& a, const Needs& needs,
                      const Recipe& recipe) {
  const char* kinds[] = {"attention ", "attention query gradient ", "attention key gradient "};
  const char* share = !needs.for_keys ? "of values " : !needs.for_values ? "of keys " : "";
  Contest contest = contest_of(
      a, c10::str(kinds[static_cast<int>(needs.pass)], share, c10::getDtypeNames(needs.dtype).first,
                  " width", size_class(std::max(needs.width, needs.value_width), {64, 128, 256}),
                  " tokens", size_class(needs.most_own, {64}), recipe.key_suffix()));
  contest.shape.push_back(needs.load_width);
  for (const Plan& plan : plans) {
    int64_t splits = contest.work ? Cut(a, needs, plan).splits : 1;
    // A window's first turn starts where the first own token's does.
    int64_t order = plan.order() << 8 | needs.general * plan.own;
    contest.plans.push_back({plan.name(), order << 32 | splits});
  }
  return contest;
}

// Gives `launch` the fastest plan for the pass, and again one with smaller work-groups if the
// driver refuses its kernel those.
void with_pass(const Attention& a, Job job, const Recipe& offered, const at::Tensor& grad,
               std::vector<at::Tensor> results,
               c10::function_ref<void(const Tiled&, at::TensorList results)> launch) {
  for (int64_t largest_group = current_device().group_size, tried = 0;;) {
    bool fits = !plans_for(needs_of(a, job, offered, grad, largest_group), offered).empty();
    const Recipe& recipe = fits ? offered : matrix::recipes()[0];
    Needs needs = needs_of(a, job, recipe, grad, largest_group);
    const std::vector<Plan>& plans = plans_for(needs, recipe);
    if (plans.empty())
      throw Unsupported("needs more local memory than " + current_device().label + " has");
    try {
      return contest_among(plans, a, needs, recipe)
          .run([&] { return results; },
               [&](size_t plan, at::TensorList others) {
                 tried = plans[plan].group;
                 launch(Tiled(a, needs, recipe, plans[plan]), others.empty() ? results : others);
               });
    } catch (const Oversized&) {
      if ((largest_group = tried / 2) < 32) throw;
    }
  }
}

void attend_with(const Attention& a, const Tiled& pass) {
  int64_t keys = most_seen(a, false),
          split_keys = round_up(ceil_div(keys, pass.splits), pass.stream());
  int64_t splits = ceil_div(keys, split_keys);
  at::Tensor unfinished = splits > 1 ? new_parts(a, splits) : at::Tensor();
  pass.launch(a, "attention", splits, pass.blocks, Extent(splits), unfinished, 1 - a.dropout,
              Draw{.wanted = a.dropout > 0}, a.generator);
  if (splits > 1) merge_parts(a, unfinished);
}

// A wide head's two gradients leave a work-group registers for few keys, or make several score the
// same ones. It may then be quicker to give each gradient a launch, and score once more.
c10::SmallVector<Job, 2> jobs_for_keys(const Attention& a, const Recipe& recipe,
                                       const at::Tensor& grad) {
  constexpr double kLeastGain = 1.1;
  auto cost = [&](Job job) {
    const auto& plans =
        plans_for(needs_of(a, job, recipe, grad, current_device().group_size), recipe);
    return plans.empty() ? INFINITY : plans[0].cost;
  };
  Job both{Pass::key_gradient}, keys{both.pass, true, false}, values{both.pass, false, true};
  bool is_wide = recipe.uses_matrix_units() && a.query.size(3) > 128;
  if (is_wide && kLeastGain * (cost(keys) + cost(values)) < cost(both)) return {keys, values};
  return {both};
}

void backward_with(const Attention& a, const Gradients& g, const Recipe& recipe) {
  const auto& [grad, dq, dk, dv] = g;
  GradientStrides strides = g.strides();
  bool has_excess = a.bias.defined() || !a.mods.score.empty();
  at::Tensor statistics = a.logsumexp.new_empty({a.query.size(0), a.query.size(1), 2 + has_excess,
                                                 round_up(a.query.size(2) + 3 * is_general(a), 4)});
  auto by_queries = [&](const Tiled& pass, at::TensorList results) {
    pass.launch(a, "attention_query_gradient", 1, strides, grad, results[1], 1 - a.dropout,
                a.generator, pass.blocks, results[0]);
  };
  with_pass(a, {Pass::query_gradient}, recipe, grad, {dq, statistics.narrow(3, 0, a.query.size(2))},
            by_queries);

  int64_t row = round_up(dk.size(3), 4) + round_up(dv.size(3), 4);
  for (Job job : jobs_for_keys(a, recipe, grad)) {
    auto by_keys = [&](const Tiled& pass, at::TensorList results) {
      at::Tensor unfinished, keys, values;
      if (job.for_keys) keys = results.front();
      if (job.for_values) values = results.back();
      if (pass.splits > 1)
        unfinished = statistics.new_empty({dk.size(0), dk.size(1), dk.size(2), pass.splits, row});
      pass.launch(a, "attention_key_gradient", pass.splits, strides, grad, statistics,
                  1 - a.dropout, a.generator, pass.blocks, Extent(pass.splits), keys, values,
                  unfinished);
      if (!unfinished.defined()) return;
      int32_t items = to_int32(unfinished.numel() / pass.splits / 4);
      make_variant(a).launch("attention/merge.cl", "merge_key_gradients", items, layout_of(a),
                             strides, unfinished, to_int32(pass.splits), a.scale,
                             1 / (1 - a.dropout), keys, values, items);
    };
    std::vector<at::Tensor> results;
    if (job.for_keys) results.push_back(dk);
    if (job.for_values) results.push_back(dv);
    with_pass(a, job, recipe, grad, results, by_keys);
  }
}

}  // namespace

bool fits_on_gpu(int64_t width, int64_t value_width) {
  // No other case needs more than this one.
  Needs needs{Pass::key_gradient,
              at::kFloat,
              width,
              value_width,
              1,
              16,
              128,
              true,
              true,
              false,
              false,
              current_device().group_size};
  return std::max(width, value_width) <= kWidest && !plans_for(needs, matrix::recipes()[0]).empty();
}

void attend_on_gpu(const Attention& given) {
  Attention a = in_close_rows(given);
  matrix::with_recipe(a.query.scalar_type(), [&](const Recipe& recipe) {
    with_pass(a, {Pass::forward}, recipe, {}, {a.out, a.logsumexp},
              [&](const Tiled& pass, at::TensorList results) {
                Attention into = a;
                into.out = results[0], into.logsumexp = results[1];
                attend_with(into, pass);
              });
  });
}

void backward_on_gpu(const Attention& given, const Gradients& gradients) {
  Attention a = in_close_rows(given);
  Gradients g = gradients;
  a.out = in_close_rows(a.out), g.grad = in_close_rows(g.grad);
  matrix::with_recipe(a.query.scalar_type(),
                      [&](const Recipe& recipe) { backward_with(a, g, recipe); });
}

}  // namespace ocl::attention
