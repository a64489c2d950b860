// Batch norm. What a GPU's own kernel does not serve is reductions and pointwise steps, which take
// any layout as it is.
#include "generated/batch_norm.h"

#include <ATen/ops/empty_like.h>

#include "ops/normalization.h"

namespace ocl::ops {
namespace {

// Checks the tensors that hold one value for each channel, and shapes them to broadcast.
class Channels {
 public:
  Channels(Tensor input, std::initializer_list<std::optional<at::Tensor>> parameters)
      : dtype(floating(input.scalar_type())), math(math_type(dtype)), shape_(input.dim(), 1) {
    TORCH_CHECK(input.dim() >= 2, "batch_norm: expected at least 2 dimensions, but got ",
                input.dim());
    count = shape_[1] = input.size(1);
    samples = count ? input.numel() / count : 0;
    for (Optional parameter : parameters) {
      if (!is_given(parameter)) continue;
      TORCH_CHECK(parameter->numel() == count, "batch_norm: expected ", count,
                  " values, one for each channel, but got ", parameter->numel());
      if (parameter->scalar_type() == math)
        dtype = math;
      else
        check_same_dtype("batch_norm", "input", input, "parameters", *parameter);
    }
  }

  // An absent tensor stands for the number.
  at::Tensor view(Optional tensor, double absent = 0) const {
    if (!is_given(tensor)) return number(absent);
    return tensor->view(shape_);
  }

  at::Tensor make(at::ScalarType type) const { return new_tensor(shape_, type); }

  at::ScalarType dtype;  // of the parameters
  const at::ScalarType math;
  int64_t count, samples;

 private:
  at::DimVector shape_;
};

at::Tensor like(Tensor input) { return at::empty_like(input, input.suggest_memory_format()); }

void check_running(Optional mean, Optional variance, bool training) {
  bool has_mean = is_given(mean);
  TORCH_CHECK_VALUE(has_mean == is_given(variance),
                    "running_mean and running_var must either both be None or neither be None");
  TORCH_CHECK(training || has_mean, "running_mean must be defined in evaluation mode");
}

}  // namespace

Three native_batch_norm(Tensor input, Optional weight, Optional bias, Optional running_mean,
                        Optional running_var, bool training, double momentum, double eps) {
  static constexpr Pointwise from_running{
      .inputs = "variance weight", .scalars = "eps", .floating = "weight / sqrt(variance + eps)"};
  static constexpr Pointwise from_batch{
      .inputs = "mean variance weight",
      .scalars = "eps",
      .outputs = "scale saved_mean rstd",
      .floating = "rstd = 1 / sqrt(variance + eps); scale = weight * rstd; saved_mean = mean;"};
  static constexpr Pointwise update{
      .inputs = "mean variance old_mean old_variance",
      .scalars = "momentum unbias",
      .outputs = "new_mean new_variance",
      .floating =
          "new_mean = momentum * mean + (1 - momentum) * old_mean;"
          "new_variance = momentum * unbias * variance + (1 - momentum) * old_variance;"};

  Channels channels(input, {weight, bias, running_mean, running_var});
  check_running(running_mean, running_var, training);
  at::Tensor out = like(input), scale = channels.make(channels.math), mean;
  at::Tensor saved_mean = new_tensor({training ? channels.count : 0}, channels.dtype);
  at::Tensor saved_rstd = new_tensor(saved_mean.sizes(), channels.dtype);
  if (training) {
    TORCH_CHECK(
        input.numel() > 0,
        "input tensor must have at least one element, but got input_sizes = ", input.sizes());
    if (try_channel_norm({.x = input,
                          .weight = or_undefined(weight),
                          .bias = or_undefined(bias),
                          .out = out,
                          .means = saved_mean,
                          .rstds = saved_rstd,
                          .firsts = or_undefined(running_mean),
                          .seconds = or_undefined(running_var),
                          .eps = eps,
                          .momentum = momentum})) {
      return {out, saved_mean, saved_rstd};
    }
    at::Tensor variance = channels.make(channels.math);
    mean = channels.make(channels.math);
    reduce({Reduction::moments, "x0", "divided(total, p)"}, {variance, mean}, {input},
           channels.math, channels.samples);
    map(from_batch, {scale, channels.view(saved_mean), channels.view(saved_rstd)},
        {mean, variance, channels.view(weight, 1)}, {eps});
    if (is_given(running_mean)) {
      at::Tensor means = channels.view(running_mean), variances = channels.view(running_var);
      map(update, {means, variances}, {mean, variance, means, variances},
          {momentum, channels.samples / (channels.samples - 1.0)});
    }
  } else {
    mean = channels.view(running_mean);
    map(from_running, {scale}, {channels.view(running_var), channels.view(weight, 1)}, {eps});
  }
  map(kNormalize, {out}, {input, mean, scale, channels.view(bias)});
  return {out, saved_mean, saved_rstd};
}

Three _native_batch_norm_legit(Tensor input, Optional weight, Optional bias,
                               at::Tensor& running_mean, at::Tensor& running_var, bool training,
                               double momentum, double eps) {
  return ops::native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum,
                                eps);
}

Three _native_batch_norm_legit_no_stats(Tensor input, Optional weight, Optional bias, bool training,
                                        double momentum, double eps) {
  return ops::native_batch_norm(input, weight, bias, {}, {}, training, momentum, eps);
}

Three native_batch_norm_backward(Tensor grad, Tensor input, Optional weight, Optional running_mean,
                                 Optional running_var, Optional saved_mean, Optional saved_rstd,
                                 bool training, double eps, std::array<bool, 3> wanted) {
  static constexpr Pointwise frozen{.inputs = "dy rstd weight", .floating = "dy * rstd * weight"};
  static constexpr Pointwise live{
      .inputs = "dy x mean rstd weight along_x sum",
      .scalars = "share",
      .floating = "(dy - share * (sum + (x - mean) * rstd * along_x)) * (rstd * weight)"};

  Channels channels(input, {weight, running_mean, running_var});
  check_running(running_mean, running_var, training);
  TORCH_CHECK(grad.sizes() == input.sizes(), "batch_norm backward: the gradient has shape ",
              grad.sizes(), " and the input ", input.sizes());
  TORCH_CHECK(!training || (is_given(saved_mean) && is_given(saved_rstd)),
              "batch_norm backward: save_mean and save_invstd must be defined in training mode");
  at::Tensor mean = channels.view(training ? saved_mean : running_mean);
  at::Tensor grad_input = wanted[0] ? like(input) : at::Tensor();
  if (training) {
    auto gradient = [&](bool is_wanted) {
      return is_wanted ? new_tensor({channels.count}, channels.dtype) : at::Tensor();
    };
    Normalization norm{.x = input,
                       .dy = grad,
                       .weight = or_undefined(weight),
                       .out = grad_input,
                       .means = mean,
                       .rstds = channels.view(saved_rstd),
                       .firsts = gradient(wanted[1]),
                       .seconds = gradient(wanted[2])};
    if (try_channel_norm(norm)) return {grad_input, norm.firsts, norm.seconds};
  }
  at::Tensor rstd = training ? channels.view(saved_rstd) : channels.make(channels.math);
  if (!training) map(kInvertDeviation, {rstd}, {channels.view(running_var)}, {eps});

  at::Tensor along_x = channels.make(channels.math), sum = channels.make(channels.math);
  if (input.numel() == 0) {
    along_x.zero_(), sum.zero_();
  } else if (training || wanted[1] || wanted[2]) {
    reduce(kNormSums, {along_x, sum}, {grad, input, rstd, mean}, channels.math);
  }
  if (wanted[0]) {
    at::Tensor scale = channels.view(weight, 1);
    training ? map(live, {grad_input}, {grad, input, mean, rstd, scale, along_x, sum},
                   {1.0 / channels.samples})
             : map(frozen, {grad_input}, {grad, rstd, scale});
  }
  auto result = [&](Tensor sums, bool is_wanted) {
    return is_wanted ? sums.view(channels.count).to(channels.dtype) : at::Tensor();
  };
  return {grad_input, result(along_x, wanted[1]), result(sum, wanted[2])};
}

}  // namespace ocl::ops
