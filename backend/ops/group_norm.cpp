// Group norm. What a GPU's own kernel does not serve is reductions and pointwise steps over
// [batch, groups, channels in a group, pixels].
#include "generated/group_norm.h"

#include <ATen/ops/empty_like.h>

#include "ops/normalization.h"

namespace ocl::ops {
namespace {

struct Groups {
  int64_t batch, count, channels, pixels;
  at::ScalarType math, dtype;  // the latter is the parameters' and the statistics'
  at::MemoryFormat format;

  Groups(Tensor input, Optional weight, Optional bias, int64_t n, int64_t c, int64_t hw,
         int64_t groups)
      : batch(n),
        count(groups),
        channels(c / std::max<int64_t>(groups, 1)),
        pixels(hw),
        math(math_type(floating(input.scalar_type()))),
        dtype(input.scalar_type()),
        format(input.suggest_memory_format()) {
    TORCH_CHECK(groups > 0 && c % groups == 0 && input.numel() == n * c * hw,
                "Expected number of channels in input to be divisible by num_groups, but got input "
                "of shape ",
                input.sizes(), " and num_groups=", groups);
    for (const at::Tensor& parameter : {or_undefined(weight), or_undefined(bias)}) {
      if (!parameter.defined()) continue;
      TORCH_CHECK(parameter.numel() == c, "group_norm: expected ", c,
                  " values, one for each channel, but got ", parameter.numel());
      if (parameter.scalar_type() != math)
        check_same_dtype("group_norm", "input", input, "parameters", parameter);
      dtype = parameter.scalar_type();
    }
  }

  bool has_shape(Tensor tensor) const {
    return tensor.dim() >= 2 && tensor.size(0) == batch && tensor.size(1) == count * channels;
  }

  at::Tensor image(Tensor tensor) const { return tensor.reshape({batch, count, channels, pixels}); }
  at::Tensor statistic(Tensor tensor) const { return tensor.reshape({batch, count, 1, 1}); }
  at::Tensor new_statistic() const { return new_tensor({batch, count, 1, 1}, math); }

  // An absent tensor stands for the number.
  at::Tensor parameter(Optional tensor, double absent) const {
    return is_given(tensor) ? tensor->reshape({1, count, channels, 1}) : number(absent);
  }
};

}  // namespace

Three native_group_norm(Tensor input, Optional weight, Optional bias, int64_t n, int64_t c,
                        int64_t hw, int64_t count, double eps) {
  Groups groups(input, weight, bias, n, c, hw, count);
  at::Tensor out = at::empty_like(input, groups.format);
  Normalization norm{.x = input,
                     .weight = or_undefined(weight),
                     .bias = or_undefined(bias),
                     .out = out,
                     .means = new_tensor({n, count}, groups.dtype),
                     .rstds = new_tensor({n, count}, groups.dtype),
                     .groups = count,
                     .eps = eps};
  if (groups.has_shape(input) && try_channel_norm(norm)) return {out, norm.means, norm.rstds};
  at::Tensor x = groups.image(input), mean = groups.new_statistic(), rstd = groups.new_statistic();
  if (x.numel() == 0) {
    mean.zero_(), rstd.fill_(NAN);
  } else {
    reduce({Reduction::moments, "x0", "divided(total, p)"}, {rstd, mean}, {x}, groups.math,
           groups.channels * hw);
    map(kInvertDeviation, {rstd}, {rstd}, {eps});
    at::Tensor scale = is_given(weight) ? rstd.mul(groups.parameter(weight, 1)) : rstd;
    map(kNormalize, {groups.image(out)}, {x, mean, scale, groups.parameter(bias, 0)});
  }
  return {out, mean.view({n, count}).to(groups.dtype), rstd.view({n, count}).to(groups.dtype)};
}

Three native_group_norm_backward(Tensor grad, Tensor input, Tensor means, Tensor rstds,
                                 Optional weight, int64_t n, int64_t c, int64_t hw, int64_t count,
                                 std::array<bool, 3> wanted) {
  static constexpr Pointwise slope{
      .inputs = "dy x mean rstd weight along_x sum",
      .scalars = "share",
      .floating = "(dy * weight - share * (sum + (x - mean) * rstd * along_x)) * rstd"};
  Groups groups(input, weight, std::nullopt, n, c, hw, count);
  at::Tensor mean = groups.statistic(means), rstd = groups.statistic(rstds);
  at::Tensor grad_input = wanted[0] ? at::empty_like(input, groups.format) : at::Tensor();
  auto gradient = [&](bool is_wanted) { return is_wanted ? means.new_empty({c}) : at::Tensor(); };
  Normalization norm{.x = input,
                     .dy = grad,
                     .weight = or_undefined(weight),
                     .out = grad_input,
                     .means = mean,
                     .rstds = rstd,
                     .firsts = gradient(wanted[1]),
                     .seconds = gradient(wanted[2]),
                     .groups = count};
  if (groups.has_shape(input) && grad.sizes() == input.sizes() && try_channel_norm(norm))
    return {grad_input, norm.firsts, norm.seconds};
  at::Tensor x = groups.image(input), dy = groups.image(grad);
  // Sums over each channel's pixels serve all three gradients.
  at::Tensor sums = new_tensor({2, n, count, groups.channels, 1}, groups.math);
  if (x.numel() == 0) {
    sums.zero_();
  } else {
    reduce(kNormSums, {sums[0], sums[1]}, {dy, x, rstd, mean}, groups.math);
  }
  if (wanted[0]) {
    at::Tensor scale = groups.parameter(weight, 1),
               totals = sums.mul(scale).sum(3, /*keepdim=*/true);
    map(slope, {groups.image(grad_input)}, {dy, x, mean, rstd, scale, totals[0], totals[1]},
        {1.0 / (groups.channels * hw)});
  }
  auto over_batch = [&](int which) {
    return wanted[which + 1] ? sums[which].sum(0).view(c).to(means.scalar_type()) : at::Tensor();
  };
  return {grad_input, over_batch(0), over_batch(1)};
}

}  // namespace ocl::ops
