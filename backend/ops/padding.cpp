// Padding by reflection and by replication. PyTorch composes the constant and circular kinds.
#include "generated/padding.h"

#include <ATen/native/Padding.h>

namespace ocl::ops {
namespace {

void launch(at::ScalarType dtype, const char* name, Tensor in, Tensor out, List padding,
            bool reflect, int64_t count) {
  Variant variant = on_cpu_schedule() ? Variant::any(dtype) : Variant::any_scalar(dtype);
  int64_t run = variant.cpu_schedule ? 8192 : 1;
  WindowAxis axes[3] = {};
  for (int64_t d = 0; 2 * d < std::ssize(padding); ++d) {
    axes[2 - d] = {
        .in = in.size(-1 - d), .out = out.size(-1 - d), .padding = to_int32(padding[2 * d])};
  }
  variant.set("RUN", run)
      .launch("padding.cl", name, ceil_div(count, run), WindowAxes{axes[0], axes[1], axes[2]},
              to_int32(count), in, out, reflect);
}

// PyTorch's own check, whose rank is a template argument in older releases.
template <int dims>
void check_input(const auto& self, List padding) {
  using at::native::padding::check_valid_input;
  if constexpr (requires { check_valid_input(self, padding, dims); }) {
    check_valid_input(self, padding, dims);
  } else {
    check_valid_input<dims>(self, padding);
  }
}

template <int dims>
at::DimVector padded_sizes(Tensor self, List padding, bool reflect) {
  check_input<dims>(self, padding);
  at::DimVector sizes(self.sizes());
  for (int64_t d = 0, dim = self.dim() - 1; d < dims; ++d, --dim) {
    TORCH_CHECK(
        !reflect || std::max(padding[2 * d], padding[2 * d + 1]) < sizes[dim],
        "Padding size should be less than the corresponding input dimension, but got: padding (",
        padding[2 * d], ", ", padding[2 * d + 1], ") at dimension ", dim, " of input ",
        self.sizes());
    sizes[dim] += padding[2 * d] + padding[2 * d + 1];
    TORCH_CHECK(sizes[dim] >= 0, "An input of shape ", self.sizes(),
                " is too small for the padding ", padding);
  }
  return sizes;
}

// PyTorch's meta functions leave it to the kernel to keep the channels last.
void take_format(Tensor self, Tensor out) {
  if (out.is_contiguous())
    out.unsafeGetTensorImpl()->empty_tensor_restride(self.suggest_memory_format());
}

void pad(Tensor self, List padding, bool reflect, Tensor out) {
  take_format(self, out);
  fill_contiguous(out, [&](Tensor result) {
    launch(bits_type(self.scalar_type()), "pad", self.contiguous(), result, padding, reflect,
           out.numel());
  });
}

template <int dims>
void pad_backward(Tensor grad, Tensor self, List padding, bool reflect, Tensor out) {
  check_same_dtype("padding backward", "input", self, "grad_output", grad);
  TORCH_CHECK(grad.sizes() == List(padded_sizes<dims>(self, padding, reflect)),
              "padding backward: a gradient of shape ", grad.sizes(),
              " does not fit an input of shape ", self.sizes());
  take_format(self, out);
  fill_contiguous(out, [&](Tensor result) {
    if (grad.numel() == 0) return result.zero_(), void();
    launch(self.scalar_type(), "pad_backward", result, grad.contiguous(), padding, reflect,
           out.numel());
  });
}

template <int dims>
at::Tensor pad_backward(Tensor grad, Tensor self, List padding, bool reflect) {
  at::Tensor out = new_tensor(self.sizes(), self.scalar_type());
  pad_backward<dims>(grad, self, padding, reflect, out);
  return out;
}

}  // namespace

#define OCL_PAD(name, dims, reflect)                                                           \
  void name##_out(Tensor self, List padding, Tensor out) { pad(self, padding, reflect, out); } \
  void name##_backward_grad_input(Tensor grad, Tensor self, List padding, Tensor out) {        \
    pad_backward<dims>(grad, self, padding, reflect, out);                                     \
  }
OCL_PAD(reflection_pad1d, 1, true)
OCL_PAD(reflection_pad3d, 3, true)
OCL_PAD(replication_pad1d, 1, false)
OCL_PAD(replication_pad2d, 2, false)
OCL_PAD(replication_pad3d, 3, false)

// The rest are not structured, and so make their own results.
at::Tensor reflection_pad2d(Tensor self, List padding) {
  at::Tensor out = new_tensor(padded_sizes<2>(self, padding, true), self.scalar_type());
  pad(self, padding, true, out);
  return out;
}

at::Tensor reflection_pad2d_backward(Tensor grad, Tensor self, List padding) {
  return pad_backward<2>(grad, self, padding, true);
}

at::Tensor replication_pad2d_backward(Tensor grad, Tensor self, List padding) {
  return pad_backward<2>(grad, self, padding, false);
}

at::Tensor replication_pad3d_backward(Tensor grad, Tensor self, List padding) {
  return pad_backward<3>(grad, self, padding, false);
}

}  // namespace ocl::ops
