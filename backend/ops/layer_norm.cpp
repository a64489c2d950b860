// Layer norm and RMS norm, which is layer norm without the mean.
#include "generated/layer_norm.h"

#include <ATen/native/layer_norm.h>

#include <cfloat>

#include "launch/rows.h"
#include "ops/normalization.h"

namespace ocl::ops {
namespace {

struct Rows {
  at::Tensor input, weight, bias;
  int64_t count, length;
  at::ScalarType parameter_dtype;

  Rows(Tensor given, List shape, Optional scale, Optional shift)
      : input(given.contiguous()), weight(contiguous(scale)), bias(contiguous(shift)) {
    std::tie(count, length) = at::native::_check_layer_norm_inputs(input, shape, weight, bias);
    const at::Tensor& typed = weight.defined() ? weight : bias.defined() ? bias : input;
    parameter_dtype = typed.scalar_type();
    check_same_dtype("layer_norm", "weight", typed, "bias", bias);
    if (parameter_dtype != math_type(floating(input.scalar_type()))) {
      check_same_dtype("layer_norm", "input", input, "weight", typed);
    }
  }

  // `other` is the bias or, going backward, the gradient.
  template <class... Arguments>
  void launch(const char* name, Tensor mean, Tensor rstd, Tensor other, Tensor out,
              const Arguments&... arguments) const {
    Variant variant(input.scalar_type());
    variant.type("PARAMETER", parameter_dtype).type("STATISTIC", rstd.scalar_type());
    if (variant.cpu_schedule) {
      variant.launch("layer_norm/cpu.cl", name, count, input, weight, mean, rstd, length, other,
                     out, arguments...);
    } else if (out.numel() > 0) {
      variant.fit([&] {
        TeamRows rows = share_rows(variant, count, length, 1, {input, weight, other, out});
        variant.set("CENTERED", mean.defined())
            .launch("layer_norm/gpu.cl", name, rows.count * rows.members, input, weight, mean, rstd,
                    rows, other, out, arguments...);
      });
    }
  }

  // An empty row's statistics are those of PyTorch's CPU kernel.
  void normalize(Tensor out, Tensor mean, Tensor rstd, double eps) const {
    if (length > 0) return launch("layer_norm", mean, rstd, bias, out, eps);
    if (mean.defined()) mean.zero_();
    rstd.fill_(NAN);
  }

  at::Tensor new_statistic(size_t normalized_dims, at::ScalarType dtype) const {
    at::DimVector sizes(input.sizes());
    std::fill(sizes.end() - normalized_dims, sizes.end(), 1);
    return new_tensor(sizes, dtype);
  }
};

// `mean` is undefined for RMS norm.
Three backward(const Rows& rows, Tensor grad_out, List shape, Tensor mean, Tensor rstd,
               std::array<bool, 3> wanted) {
  check_same_dtype("layer_norm backward", "input", rows.input, "grad_out", grad_out);
  check_same_dtype("layer_norm backward", "rstd", rstd, "mean", mean);
  TORCH_CHECK(grad_out.sizes() == rows.input.sizes() && rstd.numel() == rows.count &&
                  (!mean.defined() || mean.numel() == rows.count),
              "layer_norm backward: the gradient and statistics do not fit an input of shape ",
              rows.input.sizes());
  at::Tensor grad = grad_out.contiguous(), grad_input;
  if (wanted[0]) {
    grad_input = new_tensor(rows.input.sizes(), rows.input.scalar_type());
    rows.launch("layer_norm_backward", contiguous(mean), rstd.contiguous(), grad, grad_input);
  }
  std::array<at::Tensor, 2> sums, flat;
  for (int i = 0; i < 2; ++i) {
    if (!wanted[i + 1]) continue;
    sums[i] = new_tensor(shape, rows.parameter_dtype);
    flat[i] = sums[i].view({1, rows.length});
    if (rows.count == 0) sums[i].zero_();
  }
  if ((wanted[1] || wanted[2]) && grad.numel() > 0) {
    std::vector<at::Tensor> inputs{grad.view({rows.count, -1}), rows.input.view({rows.count, -1}),
                                   rstd.reshape({-1, 1})};
    if (mean.defined()) inputs.push_back(mean.reshape({-1, 1}));
    reduce(kNormSums, flat, inputs, grad.scalar_type());
  }
  return {grad_input, sums[0], sums[1]};
}

}  // namespace

Three native_layer_norm(Tensor input, List shape, Optional weight, Optional bias, double eps) {
  Rows rows(input, shape, weight, bias);
  at::Tensor out = new_tensor(input.sizes(), input.scalar_type());
  at::Tensor mean = rows.new_statistic(shape.size(), rows.parameter_dtype);
  at::Tensor rstd = rows.new_statistic(shape.size(), rows.parameter_dtype);
  rows.normalize(out, mean, rstd, eps);
  return {out, mean, rstd};
}

Three native_layer_norm_backward(Tensor grad_out, Tensor input, List shape, Tensor mean,
                                 Tensor rstd, Optional weight, Optional bias,
                                 std::array<bool, 3> wanted) {
  return backward(Rows(input, shape, weight, bias), grad_out, shape, mean, rstd, wanted);
}

Two _fused_rms_norm(Tensor input, List shape, Optional weight, std::optional<double> eps) {
  Rows rows(input, shape, weight, std::nullopt);
  at::ScalarType math = math_type(input.scalar_type());
  at::Tensor out = new_tensor(input.sizes(), input.scalar_type());
  at::Tensor rstd = rows.new_statistic(shape.size(), math);
  rows.normalize(out, {}, rstd, eps.value_or(math == at::kDouble ? DBL_EPSILON : FLT_EPSILON));
  return {out, rstd};
}

Two _fused_rms_norm_backward(Tensor grad_out, Tensor input, List shape, Tensor rstd,
                             Optional weight, std::array<bool, 2> wanted) {
  auto [grad_input, grad_weight, none] =
      backward(Rows(input, shape, weight, std::nullopt), grad_out, shape, {}, rstd,
               {wanted[0], wanted[1], false});
  return {grad_input, grad_weight};
}

}  // namespace ocl::ops
