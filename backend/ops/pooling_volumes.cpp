// Pooling over volumes, and adaptive and fractional maxima.
#include "ops/pooling_volumes.h"

#include <ATen/native/AdaptivePooling.h>
#include <ATen/native/FractionalMaxPooling.h>
#include <ATen/native/Pool.h>

#include "generated/pooling.h"

namespace ocl::ops {
namespace {

// The tensors are contiguous. An index is a place within its plane.
void launch(const Windows& windows, const char* name, bool backward, Tensor in, Tensor out,
            Tensor indices) {
  if (in.scalar_type() == at::kBool) throw Unsupported(at::kBool);
  if (in.numel() == 0) return;
  if (out.numel() == 0) return backward ? in.zero_(), void() : void();
  WindowAxis single{1, 1, 1, 1, 0, 1}, axes[] = {single, single, single};
  for (int d = -windows.dims; d < 0; ++d) {
    auto pick = [&](List list, int64_t absent) {
      return to_int32(list.empty() ? absent : list[list.size() == 1 ? 0 : windows.dims + d]);
    };
    int32_t size = pick(windows.size, 0);
    axes[3 + d] = {in.size(d),
                   out.size(d),
                   size,
                   pick(windows.stride, size),
                   pick(windows.padding, 0),
                   pick(windows.dilation, 1)};
  }
  int32_t items = to_int32((backward ? in : out).numel());
  to_int32(int64_t{axes[0].in.size} * axes[1].in.size * axes[2].in.size);
  constexpr int64_t kWidest = 1024;
  if (on_cpu_schedule() && !windows.samples.defined() && in.is_floating_point() &&
      std::max(in.size(-1), out.size(-1)) <= kWidest) {
    Tensor result = backward ? in : out;
    int64_t slice = result.size(-1) * (backward ? axes[1].in : axes[1].out).size;
    Variant variant(in.scalar_type());
    variant.set("BACKWARD", backward).set("WIDEST", kWidest);
    if (indices.defined()) {
      return variant.launch("pooling/volume_rows.cl", "max_rows", items / slice,
                            WindowAxes{axes[0], axes[1], axes[2]}, in, out, indices);
    }
    return variant.launch("pooling/volume_rows.cl", "average_rows", items / slice,
                          WindowAxes{axes[0], axes[1], axes[2]}, backward ? out : in, result,
                          windows.count_padding, windows.divisor.value_or(0));
  }
  Variant variant = Variant::scalar(in.scalar_type());
  variant.work = kWorkPerLoad * out.numel();
  for (const WindowAxis& axis : axes)
    variant.work *= axis.size ? axis.size : ceil_div(axis.in.size, axis.out.size);
  variant.launch("pooling/volumes.cl", name, items, WindowAxes{axes[0], axes[1], axes[2]}, items,
                 in, out, indices, windows.samples, windows.dims, windows.count_padding,
                 windows.divisor.value_or(0));
}

void max_into(const Windows& windows, Tensor self, Tensor out, Tensor indices) {
  fill_contiguous(out, [&](Tensor values) {
    fill_contiguous(indices, [&](Tensor places) {
      launch(windows, "window_max", false, self.contiguous(), values, places);
    });
  });
}

// For windows that are not known any more. It is also the quicker way on a CPU.
void follow_indices_into(int dims, Tensor grad, Tensor self, Tensor indices, Tensor out) {
  check_pooled_gradient(dims, grad, self, indices);
  fill_contiguous(out, [&](Tensor dx) {
    dx.zero_().flatten(-dims).scatter_add_(-1, indices.flatten(-dims), grad.flatten(-dims));
  });
}

// Of the average if there are no indices.
void backward_into(const Windows& windows, Tensor grad, Tensor self, Tensor indices, Tensor out) {
  if (indices.defined() && on_cpu_schedule())
    return follow_indices_into(windows.dims, grad, self, indices, out);
  check_pooled_gradient(windows.dims, grad, self, indices);
  fill_contiguous(out, [&](Tensor dx) {
    launch(windows, "window_backward", true, dx, grad.contiguous(), contiguous(indices));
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

void average_into(const Windows& windows, Tensor self, Tensor out) {
  fill_contiguous(out, [&](Tensor result) {
    launch(windows, "window_average", false, self.contiguous(), result, {});
  });
}

void check_pooled_gradient(int dims, Tensor grad, Tensor input, Tensor indices) {
  check_same_dtype("pooling backward", "input", input, "grad_output", grad);
  TORCH_CHECK(
      grad.dim() == input.dim() && input.dim() > dims &&
          grad.sizes().slice(0, grad.dim() - dims) == input.sizes().slice(0, grad.dim() - dims),
      "pooling backward: Expected dimensions of the gradient that fit an input of shape ",
      input.sizes(), ", but got ", grad.sizes());
  TORCH_CHECK(
      !indices.defined() || (indices.scalar_type() == at::kLong && indices.sizes() == grad.sizes()),
      "pooling backward: expected int64 indices of shape ", grad.sizes());
}

Two max_pool3d_with_indices(Tensor self, List size, List stride, List padding, List dilation,
                            bool ceil) {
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
  average_into({3, size, stride, padding, {}, count_padding, divisor}, self, out);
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
  average_into({3}, self, out);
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
  follow_indices_into(2, grad, self, indices, out);
}

at::Tensor fractional_max_pool3d_backward(Tensor grad, Tensor self, List, List, Tensor indices) {
  at::Tensor out = new_tensor(self.sizes(), self.scalar_type());
  follow_indices_into(3, grad, self, indices, out);
  return out;
}

}  // namespace ocl::ops
