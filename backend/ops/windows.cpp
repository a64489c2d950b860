// Pooling over volumes, and adaptive and fractional maxima.
#include "generated/windows.h"

#include <ATen/native/AdaptivePooling.h>
#include <ATen/native/FractionalMaxPooling.h>
#include <ATen/native/Pool.h>

#include "engines/windows.h"
#include "ops/layout.h"

namespace ocl::ops {
namespace {

using Tensor = const at::Tensor&;
using List = at::IntArrayRef;

void max_into(const Windows& windows, Tensor self, Tensor out, Tensor indices) {
  fill_contiguous(out, [&](Tensor values) {
    fill_contiguous(indices,
                    [&](Tensor places) { windows.max(self.contiguous(), values, places); });
  });
}

void check_gradient(int dims, Tensor grad, Tensor self, Tensor indices = {}) {
  check_pooled_gradient(dims, grad, self);
  TORCH_CHECK(
      !indices.defined() || (indices.scalar_type() == at::kLong && indices.sizes() == grad.sizes()),
      "pooling backward: expected int64 indices of shape ", grad.sizes());
}

// Of the average if there are no indices.
void backward_into(const Windows& windows, Tensor grad, Tensor self, Tensor indices, Tensor out) {
  check_gradient(windows.dims, grad, self, indices);
  fill_contiguous(out, [&](Tensor dx) {
    indices.defined() ? windows.max_backward(dx, grad.contiguous(), indices.contiguous())
                      : windows.average_backward(dx, grad.contiguous());
  });
}

// The windows are not known any more, so the indices are followed.
void fractional_backward_into(int dims, Tensor grad, Tensor self, Tensor indices, Tensor out) {
  check_gradient(dims, grad, self, indices);
  fill_contiguous(out, [&](Tensor dx) {
    dx.zero_().flatten(-dims).scatter_add_(-1, indices.flatten(-dims), grad.flatten(-dims));
  });
}

at::Tensor volume_like(Tensor self, List last_sizes) {
  at::DimVector sizes(self.sizes());
  std::ranges::copy(last_sizes, sizes.end() - last_sizes.size());
  return new_tensor(sizes, self.scalar_type(),
                    self.dim() == 5 ? self.suggest_memory_format() : at::MemoryFormat::Contiguous);
}

// Max pooling also keeps the channels of a single volume last.
at::Tensor volume_for_max(Tensor self, List last_sizes) {
  bool channels_last = self.dim() == 4 && !self.is_contiguous() &&
                       self.unsqueeze(0).is_contiguous(at::MemoryFormat::ChannelsLast3d);
  if (!channels_last) return volume_like(self, last_sizes);
  List sizes = last_sizes.empty() ? self.sizes().slice(1) : last_sizes;
  int64_t channels = self.size(0), row = sizes[2] * channels;
  return new_tensor({channels, sizes[0], sizes[1], sizes[2]}, self.scalar_type(),
                    {1, sizes[1] * row, row, channels});
}

std::array<int64_t, 3> max_pool3d_sizes(Tensor self, List size, List stride, List padding,
                                        List dilation, bool ceil) {
  TORCH_CHECK(self.dim() == 4 || self.dim() == 5,
              "non-empty 4D or 5D (batch mode) tensor expected for input");
  auto three = [](const char* name, List list) {
    TORCH_CHECK(list.size() == 1 || list.size() == 3, "max_pool3d: ", name,
                " must either be a single int, or a tuple of three ints");
    return std::array{list.front(), list[list.size() / 2], list.back()};
  };
  auto k = three("kernel_size", size), s = stride.empty() ? k : three("stride", stride);
  auto p = three("padding", padding), d = three("dilation", dilation);
  std::array<int64_t, 3> out;
  for (int i = 0; i < 3; ++i) {
    out[i] =
        at::native::pooling_output_shape<int64_t>(self.size(i - 3), k[i], p[i], s[i], d[i], ceil);
  }
  at::native::pool3d_shape_check(self, self.size(-4), k[0], k[1], k[2], s[0], s[1], s[2], p[0],
                                 p[1], p[2], d[0], d[1], d[2], self.size(-3), self.size(-2),
                                 self.size(-1), out[0], out[1], out[2],
                                 "max_pool3d_with_indices()");
  return out;
}

}  // namespace

std::tuple<at::Tensor, at::Tensor> max_pool3d_with_indices(Tensor self, List size, List stride,
                                                           List padding, List dilation, bool ceil) {
  at::Tensor out =
      volume_for_max(self, max_pool3d_sizes(self, size, stride, padding, dilation, ceil));
  at::Tensor indices = new_tensor(out.sizes(), at::kLong, out.strides());
  max_into({3, size, stride, padding, dilation}, self, out, indices);
  return {out, indices};
}

at::Tensor max_pool3d_with_indices_backward(Tensor grad, Tensor self, List size, List stride,
                                            List padding, List dilation, bool ceil,
                                            Tensor indices) {
  max_pool3d_sizes(self, size, stride, padding, dilation, ceil);
  at::Tensor out = volume_for_max(self, {});
  backward_into({3, size, stride, padding, dilation}, grad, self, indices, out);
  return out;
}

void avg_pool3d_out(Tensor self, List size, List stride, List padding, bool, bool count_padding,
                    std::optional<int64_t> divisor, Tensor out) {
  Windows windows{3, size, stride, padding, {}, count_padding, divisor};
  fill_contiguous(out, [&](Tensor result) { windows.average(self.contiguous(), result); });
}

void avg_pool3d_backward_grad_input(Tensor grad, Tensor self, List size, List stride, List padding,
                                    bool, bool count_padding, std::optional<int64_t> divisor,
                                    Tensor out) {
  backward_into({3, size, stride, padding, {}, count_padding, divisor}, grad, self, {}, out);
}

at::Tensor _adaptive_avg_pool3d(Tensor self, List size) {
  TORCH_CHECK(size.size() == 3, "adaptive_avg_pool3d: output_size must be 3");
  TORCH_CHECK(self.dim() == 4 || self.dim() == 5,
              "adaptive_avg_pool3d(): Expected 4D or 5D tensor, but got ", self.sizes());
  TORCH_CHECK(std::ranges::min(self.sizes().slice(1)) > 0,
              "adaptive_avg_pool3d(): Expected input to have non-zero size for non-batch "
              "dimensions, but input has sizes ",
              self.sizes());
  floating(self.scalar_type());
  at::Tensor out = volume_like(self, size);
  fill_contiguous(out, [&](Tensor result) { Windows{3}.average(self.contiguous(), result); });
  return out;
}

at::Tensor _adaptive_avg_pool3d_backward(Tensor grad, Tensor self) {
  at::native::adaptive_pool_empty_output_check(grad, "adaptive_avg_pool3d_backward");
  at::Tensor out = volume_like(self, {});
  backward_into({3}, grad, self, {}, out);
  return out;
}

void adaptive_max_pool2d_out(Tensor self, List, Tensor out, Tensor indices) {
  floating(self.scalar_type());
  max_into({2}, self, out, indices);
}
void adaptive_max_pool3d_out(Tensor self, List, Tensor out, Tensor indices) {
  floating(self.scalar_type());
  max_into({3}, self, out, indices);
}

void adaptive_max_pool2d_backward_grad_input(Tensor grad, Tensor self, Tensor indices, Tensor out) {
  backward_into({2}, grad, self, indices, out);
}

void adaptive_max_pool3d_backward_grad_input(Tensor grad, Tensor self, Tensor indices, Tensor out) {
  backward_into({3}, grad, self, indices, out);
}

void fractional_max_pool2d_output(Tensor self, List size, List, Tensor samples, Tensor out,
                                  Tensor indices) {
  at::native::fractional_max_pool_check_shape<2>(self, samples);
  max_into({.dims = 2, .size = size, .samples = samples.contiguous()}, self, out, indices);
}

void fractional_max_pool3d_output(Tensor self, List size, List, Tensor samples, Tensor out,
                                  Tensor indices) {
  at::native::fractional_max_pool_check_shape<3>(self, samples);
  max_into({.dims = 3, .size = size, .samples = samples.contiguous()}, self, out, indices);
}

void fractional_max_pool2d_backward_grad_input(Tensor grad, Tensor self, List, List, Tensor indices,
                                               Tensor out) {
  fractional_backward_into(2, grad, self, indices, out);
}

at::Tensor fractional_max_pool3d_backward(Tensor grad, Tensor self, List, List, Tensor indices) {
  at::Tensor out = new_tensor(self.sizes(), self.scalar_type());
  fractional_backward_into(3, grad, self, indices, out);
  return out;
}

}  // namespace ocl::ops
