// Pooling over images, in either memory format.
#include "generated/pooling.h"

#include "engines/windows.h"
#include "ops/layout.h"

namespace ocl::ops {
namespace {

// As in kernels/pooling.cl; pairs are height then width. Both images are contiguous
// [planes, height, width, depth], where channels count as planes or, stored last, as depth.
struct Pooling {
  int32_t in[2], out[2], window[2], stride[2], padding[2], dilation[2];
  int32_t depth, adaptive, items = 0;
  Extent vectors = 1, columns = 1, rows = 1;
};

class Pooler {
 public:
  // With no window, the windows adapt to the sizes.
  Pooler(const at::Tensor& input, const at::Tensor& output, at::IntArrayRef window,
         at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation)
      : format_(input.dim() == 4 ? input.suggest_memory_format() : at::MemoryFormat::Contiguous),
        dtype_(input.scalar_type()) {
    if (dtype_ == at::kBool) throw Unsupported(dtype_);
    shape_.adaptive = window.empty();
    if (stride.empty()) stride = window;
    for (int d = 0; d < 2; ++d) {
      auto pick = [&](at::IntArrayRef values) {
        return values.empty() ? 0 : narrow(values[values.size() == 1 ? 0 : d]);
      };
      shape_.in[d] = narrow(input.size(d - 2));
      shape_.out[d] = narrow(output.size(d - 2));
      shape_.window[d] = pick(window), shape_.stride[d] = pick(stride);
      shape_.padding[d] = pick(padding), shape_.dilation[d] = pick(dilation);
    }
    shape_.depth = format_ == at::MemoryFormat::ChannelsLast ? narrow(input.size(1)) : 1;
    narrow(input.size(-1) * input.size(-2) * shape_.depth);
    planes_ = input.numel() / (input.size(-1) * input.size(-2) * shape_.depth);
  }

  // The tensor if it has the kernels' layout, or else a copy that does.
  at::Tensor arranged(const at::Tensor& tensor) const { return tensor.contiguous(format_); }

  // A work-item for each vector of the input's or the output's pixels.
  template <class... Arguments>
  void launch(const char* name, bool over_input, const Arguments&... arguments) {
    Variant variant(dtype_);
    const int32_t* size = over_input ? shape_.in : shape_.out;
    bool deep = shape_.depth > 1;
    shape_.vectors = ceil_div(deep ? shape_.depth : size[1], variant.lanes);
    shape_.columns = deep ? size[1] : 1;
    shape_.rows = size[0];
    shape_.items = narrow(planes_ * shape_.rows.size * shape_.columns.size * shape_.vectors.size);
    int64_t items = variant.cpu_schedule ? planes_ : shape_.items;
    variant.launch("pooling.cl", name, items, shape_, arguments...);
  }

 private:
  at::MemoryFormat format_;
  at::ScalarType dtype_;
  Pooling shape_;
  int64_t planes_;
};

void copy_back(const at::Tensor& target, const at::Tensor& result) {
  if (!target.is_same(result)) target.copy_(result);
}

// `from` is the input or, going backward, the output's gradient.
void average(Pooler pooler, bool backward, const at::Tensor& from, const at::Tensor& to,
             bool count_padding = false, std::optional<int64_t> divisor = std::nullopt) {
  floating(from.scalar_type());
  at::Tensor result = pooler.arranged(to);
  pooler.launch(backward ? "average_pool_backward" : "average_pool", backward,
                pooler.arranged(from), result, count_padding,
                static_cast<int32_t>(divisor.value_or(0)));
  copy_back(to, result);
}

void check_adaptive(const at::Tensor& self) {
  TORCH_CHECK(
      (self.dim() == 3 || self.dim() == 4) && self.size(-1) > 0 && self.size(-2) > 0,
      "adaptive_avg_pool2d(): Expected a 3D or 4D tensor with a height and a width, but got ",
      self.sizes());
}

}  // namespace

void max_pool2d_with_indices_out(const at::Tensor& self, at::IntArrayRef window,
                                 at::IntArrayRef stride, at::IntArrayRef padding,
                                 at::IntArrayRef dilation, bool, const at::Tensor& out,
                                 const at::Tensor& indices) {
  Pooler pooler(self, out, window, stride, padding, dilation);
  at::Tensor values = pooler.arranged(out), places = pooler.arranged(indices);
  pooler.launch("max_pool", false, pooler.arranged(self), values, places);
  copy_back(out, values);
  copy_back(indices, places);
}

void max_pool2d_with_indices_backward_grad_input(const at::Tensor& grad, const at::Tensor& self,
                                                 at::IntArrayRef window, at::IntArrayRef stride,
                                                 at::IntArrayRef padding, at::IntArrayRef dilation,
                                                 bool, const at::Tensor& indices,
                                                 const at::Tensor& grad_input) {
  TORCH_CHECK(indices.scalar_type() == at::kLong && indices.sizes() == grad.sizes(),
              "max_pool2d backward: expected int64 indices of shape ", grad.sizes());
  Pooler pooler(self, grad, window, stride, padding, dilation);
  at::Tensor result = pooler.arranged(grad_input);
  pooler.launch("max_pool_backward", true, result, pooler.arranged(grad), pooler.arranged(indices));
  copy_back(grad_input, result);
}

void avg_pool2d_out(const at::Tensor& self, at::IntArrayRef window, at::IntArrayRef stride,
                    at::IntArrayRef padding, bool, bool count_padding,
                    std::optional<int64_t> divisor, const at::Tensor& out) {
  if (!self.is_floating_point()) {
    Windows windows{2, window, stride, padding, {}, count_padding, divisor};
    return fill_contiguous(
        out, [&](const at::Tensor& result) { windows.average(self.contiguous(), result); });
  }
  average({self, out, window, stride, padding, {}}, false, self, out, count_padding, divisor);
}

void avg_pool2d_backward_grad_input(const at::Tensor& grad, const at::Tensor& self,
                                    at::IntArrayRef window, at::IntArrayRef stride,
                                    at::IntArrayRef padding, bool, bool count_padding,
                                    std::optional<int64_t> divisor, const at::Tensor& grad_input) {
  check_same_dtype("avg_pool2d backward", "input", self, "grad_output", grad);
  average({self, grad, window, stride, padding, {}}, true, grad, grad_input, count_padding,
          divisor);
}

at::Tensor _adaptive_avg_pool2d(const at::Tensor& self, at::IntArrayRef size) {
  check_adaptive(self);
  TORCH_CHECK(size.size() == 2, "adaptive_avg_pool2d: output_size must be 2");
  at::DimVector sizes(self.sizes());
  std::ranges::copy(size, sizes.end() - 2);
  at::Tensor out = new_tensor(sizes, self.scalar_type(), self.suggest_memory_format());
  if (out.numel()) average({self, out, {}, {}, {}, {}}, false, self, out);
  return out;
}

at::Tensor _adaptive_avg_pool2d_backward(const at::Tensor& grad, const at::Tensor& self) {
  check_adaptive(self);
  check_same_dtype("adaptive_avg_pool2d backward", "input", self, "grad_output", grad);
  TORCH_CHECK(grad.dim() == self.dim() &&
                  grad.sizes().slice(0, grad.dim() - 2) == self.sizes().slice(0, grad.dim() - 2),
              "adaptive_avg_pool2d backward: a gradient of shape ", grad.sizes(),
              " does not fit an input of shape ", self.sizes());
  at::Tensor grad_input =
      new_tensor(self.sizes(), self.scalar_type(), self.suggest_memory_format());
  if (grad.numel() == 0) return grad_input.zero_();
  average({self, grad, {}, {}, {}, {}}, true, grad, grad_input);
  return grad_input;
}

}  // namespace ocl::ops
