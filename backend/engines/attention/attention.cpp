#include "engines/attention/attention.h"

#include <ATen/ExpandUtils.h>

#include "engines/attention/attention_problem.h"

namespace ocl {
namespace {

// In the same order as `like`, which makes undoing a model's transposes free.
at::Tensor new_gradient(const at::Tensor& like) {
  auto strides = at::infer_dense_strides(like.sizes(), like.strides());
  return strides[3] == 1 ? like.new_empty_strided(like.sizes(), strides)
                         : like.new_empty(like.sizes());
}

}  // namespace

Contest attention::contest_of(const Attention& a, std::string key) {
  Contest contest{.key = std::move(key), .shape = {a.causal, a.bias.defined(), a.value.size(3)}};
  contest.note(a.query);
  // A cache grows by a key at a time, and the plan that suits it does not change as often.
  int64_t keys = most_seen(a, false);
  if (longest_query(a) <= kFewQueries) keys = power_of_two_from(keys);
  contest.shape.append({a.key.size(1), keys, alignment_of(a.key), alignment_of(a.value)});
  if (is_general(a)) {
    int64_t code = c10::hash<std::string>{}(a.mods.score + a.mods.mask);
    contest.shape.append({code, a.by_key.size, a.pages.defined() ? a.key.size(2) : 0,
                          a.query_offsets.defined() ? a.query_offsets.numel() : 0});
  }
  double rows = std::max<double>(a.query.size(2), kWorkPerLoad);
  if (a.dropout == 0)
    contest.work = rows * a.query.size(0) * a.query.size(1) * keys * a.key.size(3);
  return contest;
}

void attention::race_forward(const Attention& a, const Contest& contest,
                             c10::function_ref<void(size_t plan, const Attention& into)> compute) {
  contest.run([&] { return std::vector{a.out, a.logsumexp}; },
              [&](size_t plan, at::TensorList others) {
                if (others.empty()) return compute(plan, a);
                Attention into = a;
                into.out = others[0], into.logsumexp = others[1];
                compute(plan, into);
              });
}

bool attention_fits(int64_t width, int64_t value_width) {
  using namespace attention;
  return on_cpu_schedule() ? fits_on_cpu(width, value_width) : fits_on_gpu(width, value_width);
}

void attend(const Attention& a) {
  using namespace attention;
  if (longest_query(a) <= kFewQueries && a.dropout == 0) return attend_few_queries(a);
  on_cpu_schedule() ? attend_on_cpu(a) : attend_on_gpu(a);
}

std::array<at::Tensor, 3> attend_backward(const Attention& given, const at::Tensor& grad) {
  using namespace attention;
  auto in_rows = [](const at::Tensor& t) { return t.stride(3) == 1 ? t : t.contiguous(); };
  Attention a = given;
  a.out = in_rows(a.out);
  Gradients g{in_rows(grad), new_gradient(a.query), new_gradient(a.key), new_gradient(a.value)};
  on_cpu_schedule() ? backward_on_cpu(a, g) : backward_on_gpu(a, g);
  return {g.dq, g.dk, g.dv};
}

}  // namespace ocl
