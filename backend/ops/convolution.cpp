// Convolution, ordinary and transposed. PyTorch has checked the shapes by the time it calls these.
#include "generated/convolution.h"

#include <ATen/native/ConvUtils.h>
#include <ATen/ops/convolution_backward_ops.h>
#include <ATen/ops/convolution_ops.h>
#include <ATen/ops/empty.h>

#include "engines/convolution/convolve.h"
#include "ops/checks.h"

namespace ocl::ops {
namespace {

at::MemoryFormat format_of(Tensor input, Tensor weight) {
  at::MemoryFormat format = input.suggest_memory_format();
  return format == at::MemoryFormat::Contiguous ? weight.suggest_memory_format() : format;
}

void check_dtypes(Tensor input, Tensor weight, Tensor bias) {
  for (auto [name, tensor] : {std::pair{"weight", &weight}, {"bias", &bias}}) {
    TORCH_CHECK(!tensor->defined() || tensor->dtype() == input.dtype(), "Input type (",
                input.dtype(), ") and ", name, " type (", tensor->dtype(), ") should be the same");
  }
  if (input.scalar_type() == at::kBool) throw Unsupported(at::kBool);
}

}  // namespace

at::Tensor convolution_overrideable(Tensor input, Tensor weight, Optional optional_bias,
                                    List stride, List padding, List dilation, bool transposed,
                                    List output_padding, int64_t groups) try {
  at::Tensor bias = or_undefined(optional_bias);
  check_dtypes(input, weight, bias);
  for (size_t d = 0; transposed && d < stride.size(); ++d) {
    TORCH_CHECK(output_padding[d] < std::max(stride[d], dilation[d]),
                "output padding must be smaller than either stride or dilation, but got ",
                "output_padding ", output_padding, ", stride ", stride, " and dilation ", dilation);
  }
  auto sizes = transposed ? at::native::conv_input_size(input.sizes(), weight.sizes(), padding,
                                                        output_padding, stride, dilation, groups)
                          : at::native::conv_output_size(input.sizes(), weight.sizes(), padding,
                                                         stride, dilation);
  TORCH_CHECK(std::ranges::min(sizes) > 0, "Given input size ", input.sizes(),
              ", the calculated output size ", at::IntArrayRef(sizes), " is too small");
  at::Tensor out = new_tensor(sizes, input.scalar_type(), format_of(input, weight));
  Convolution conv{
      input, weight, out, at::DimVector(stride), at::DimVector(padding), at::DimVector(dilation),
      groups};
  if (transposed) std::swap(conv.x, conv.y);
  transposed ? compute_x(conv, bias) : compute_y(conv, bias);
  return out;
} catch (const Unsupported&) {
  // The CPU has no kernel for this overload, only for the general one.
  return Fallback<at::_ops::convolution::schema>::call("aten::convolution", "", input, weight,
                                                       optional_bias, stride, padding, dilation,
                                                       transposed, output_padding, groups);
}

// For torch_ocl/_compiler/statistics.py. The result has its channels last, and
// kernels/gemm/moments.cl describes the second.
Two _convolution_with_moments(Tensor input, Tensor weight, List stride, List padding,
                              List dilation) {
  const char* op = "_convolution_with_moments";
  check_floating(op, "input", input), check_dtypes(input, weight, {});
  check_rank(op, "input", input, 4), check_rank(op, "weight", weight, 4);
  for (auto [list, least] : {std::pair{stride, 1}, {padding, 0}, {dilation, 1}}) {
    TORCH_CHECK(list.size() == 2 && std::ranges::min(list) >= least, op,
                ": a stride, padding or dilation cannot be ", list);
  }
  auto sizes =
      at::native::conv_output_size(input.sizes(), weight.sizes(), padding, stride, dilation);
  int64_t channels = sizes[1], pixels = sizes[0] * sizes[2] * sizes[3];
  TORCH_CHECK(input.size(1) == weight.size(1) && weight.numel() && std::ranges::min(sizes) > 0, op,
              ": an input of ", input.sizes(), " does not suit a weight of ", weight.sizes());
  TORCH_CHECK(channels % 16 == 0 && pixels % MOMENT_ROWS == 0, op, ": the result's ", channels,
              " channels must be a multiple of 16, and its ", pixels, " pixels of ",
              int{MOMENT_ROWS});
  at::Tensor out = at::empty(sizes, input.options(), at::MemoryFormat::ChannelsLast);
  at::Tensor moments = at::empty({pixels / MOMENT_ROWS, 2, channels},
                                 input.options().dtype(math_type(input.scalar_type())));
  if (input.is_meta()) return {out, moments};
  compute_y_and_moments({input, weight, out, at::DimVector(stride), at::DimVector(padding),
                         at::DimVector(dilation), 1},
                        moments);
  return {out, moments};
}

Three convolution_backward_overrideable(Tensor grad_output, Tensor input, Tensor weight,
                                        List stride, List padding, List dilation, bool transposed,
                                        List output_padding, int64_t groups,
                                        std::array<bool, 3> wanted) try {
  check_dtypes(input, weight, {});
  check_same_dtype("convolution_backward", "input", input, "grad_output", grad_output);
  at::MemoryFormat format = format_of(input, weight);
  at::Tensor grad =
      grad_output.is_non_overlapping_and_dense() ? grad_output : grad_output.contiguous(format);
  auto relate = [&](Tensor in, Tensor w) {
    return Convolution{transposed ? grad : in,
                       w,
                       transposed ? in : grad,
                       at::DimVector(stride),
                       at::DimVector(padding),
                       at::DimVector(dilation),
                       groups};
  };
  if (wanted[0] && wanted[1])
    grad = for_reading(grad, relate(input, weight), grad.size(1) / groups);
  at::Tensor grad_input, grad_weight, grad_bias;
  if (wanted[0]) {
    grad_input = new_tensor(input.sizes(), input.scalar_type(), format);
    (transposed ? compute_y : compute_x)(relate(grad_input, weight), {});
  }
  if (wanted[1]) {
    grad_weight = new_tensor(weight.sizes(), weight.scalar_type(), format);
    compute_w(relate(input, grad_weight));
  }
  if (wanted[2]) {
    at::DimVector dims{0};
    for (int64_t d = 2; d < grad.dim(); ++d) dims.push_back(d);
    grad_bias = grad.sum(dims);
  }
  return {grad_input, grad_weight, grad_bias};
} catch (const Unsupported&) {
  return Fallback<at::_ops::convolution_backward::schema>::call(
      "aten::convolution_backward", "", grad_output, input, weight,
      at::IntArrayRef(grad_output.sizes().slice(1, 1)), stride, padding, dilation, transposed,
      output_padding, groups, wanted);
}

}  // namespace ocl::ops
