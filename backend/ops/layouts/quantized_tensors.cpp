// The operators of quantized tensors, which have a dispatch key of their own. They are those that
// CUDA has: making, viewing, copying, selecting and a few layers.
#include <ATen/ops/_adaptive_avg_pool2d.h>
#include <ATen/ops/_make_per_tensor_quantized_tensor.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/quantize_per_channel.h>
#include <ATen/ops/quantize_per_tensor.h>
#include <ATen/quantized/Quantizer.h>

#include "generated/quantized.h"
#include "ops/layouts/quantized.h"

namespace ocl::ops {
namespace {

bool is_per_tensor(Tensor quantized) { return quantized.qscheme() == at::kPerTensorAffine; }

void check_per_tensor(std::string_view op, Tensor quantized) {
  TORCH_CHECK(quantized.is_quantized() && is_per_tensor(quantized), op,
              ": expected a tensor that is quantized per tensor. dequantize() one that has a scale "
              "for each channel.");
}

// With the scales and zero points of another tensor.
at::Tensor quantized_like(Tensor x, Tensor like) {
  if (is_per_tensor(like))
    return at::quantize_per_tensor(x, like.q_scale(), like.q_zero_point(), like.scalar_type());
  return at::quantize_per_channel(x, like.q_per_channel_scales().to(x.device()),
                                  like.q_per_channel_zero_points().to(x.device()),
                                  like.q_per_channel_axis(), like.scalar_type());
}

at::Tensor wrapped_like(Tensor integers, Tensor like) {
  return at::_make_per_tensor_quantized_tensor(integers, like.q_scale(), like.q_zero_point());
}

at::Tensor single(Tensor self, const at::Scalar& value) {
  return self.new_full({}, value, at::kFloat);
}

// The integers that stand for some floats in `self`.
at::Tensor levels_in(const char* op, Tensor self, Tensor values) {
  check_per_tensor(op, self);
  return integers_of(quantized_like(values.dequantize().to(self.device()), self));
}

}  // namespace

void allocate(Op op, c10::DispatchKeySet keys, Stack* stack) {
  size_t place = *op.schema().argumentIndexWithName("dtype");
  const c10::IValue& dtype = torch::jit::peek(*stack, place, op.schema().arguments().size());
  if (!dtype.isNone()) check_whole_bytes(dtype.toScalarType());
  borrow(op, keys, stack);
}

// For an operator that only picks elements of its first argument.
void pick(Op op, c10::DispatchKeySet, Stack* stack) {
  c10::IValue& first = torch::jit::peek(*stack, 0, op.schema().arguments().size());
  at::Tensor self = first.toTensor();
  check_per_tensor(op.schema().name(), self);
  first = integers_of(self);
  op.callBoxed(stack);
  stack->back() = wrapped_like(stack->back().toTensor(), self);
}

namespace quantized {

// A quantized source brings its scales along. Floats take the target's.
at::Tensor& copy_(at::Tensor& self, Tensor from, bool non_blocking) {
  TORCH_CHECK(self.is_quantized(),
              "Copying from a quantized tensor to one that is not is not allowed. Call "
              "dequantize() first.");
  if (!from.is_quantized()) {
    TORCH_CHECK(from.scalar_type() == at::kFloat,
                "Quantized copy only works with float32 as the source, but got ", from.dtype());
    at::Tensor whole = from.to(self.device()).expand(self.sizes());
    integers_of(self).copy_(integers_of(quantized_like(whole, self)));
    return self;
  }
  TORCH_CHECK(self.dtype() == from.dtype(), "Quantized copy needs one dtype, but got ",
              self.dtype(), " and ", from.dtype());
  at::QuantizerPtr quantizer = from.quantizer();
  if (!is_per_tensor(from)) {
    TORCH_CHECK(self.sizes() == from.sizes(), "Quantized copy cannot broadcast the shape ",
                from.sizes(), ", which has a scale for each channel, to ", self.sizes());
    quantizer =
        at::make_per_channel_affine_quantizer(from.q_per_channel_scales().to(self.device()),
                                              from.q_per_channel_zero_points().to(self.device()),
                                              from.q_per_channel_axis(), from.scalar_type());
  }
  integers_of(self).copy_(integers_of(from), non_blocking);
  at::set_quantizer_(self, quantizer);
  return self;
}

at::Tensor clone(Tensor self, std::optional<at::MemoryFormat> given) {
  at::MemoryFormat format = given.value_or(at::MemoryFormat::Contiguous);
  if (format == at::MemoryFormat::Preserve) format = self.suggest_memory_format();
  at::Tensor out = at::empty_like(self, format);
  integers_of(out).copy_(integers_of(self));
  return out;
}

at::Tensor int_repr(Tensor self) { return integers_of(self).clone(self.suggest_memory_format()); }

at::Tensor& fill__Tensor(at::Tensor& self, Tensor value) {
  TORCH_CHECK(value.dim() == 0, "fill_ only supports 0-dimension value tensor but got tensor with ",
              value.dim(), " dimensions.");
  return copy_(self, value.dequantize(), false);
}

at::Tensor& fill__Scalar(at::Tensor& self, const at::Scalar& value) {
  return copy_(self, single(self, value), false);
}

at::Tensor& masked_fill__Tensor(at::Tensor& self, Tensor mask, Tensor value) {
  integers_of(self).masked_fill_(mask, levels_in("masked_fill_", self, value));
  return self;
}

at::Tensor& masked_fill__Scalar(at::Tensor& self, Tensor mask, const at::Scalar& value) {
  return masked_fill__Tensor(self, mask, single(self, value));
}

at::Tensor& _index_put_impl_(at::Tensor& self, const c10::List<std::optional<at::Tensor>>& indices,
                             Tensor values, bool accumulate, bool) {
  TORCH_CHECK(!accumulate, "index_put_ cannot accumulate into a quantized tensor");
  integers_of(self).index_put_(indices, levels_in("index_put_", self, values));
  return self;
}

at::Tensor& relu_(at::Tensor& self) {
  check_per_tensor("relu", self);
  integers_of(self).clamp_min_(self.q_zero_point());
  return self;
}

at::Tensor relu(Tensor self) {
  at::Tensor out = self.clone(at::MemoryFormat::Preserve);
  return quantized::relu_(out);
}

at::Tensor gelu(Tensor self, std::string_view approximate) {
  return quantized_like(at::gelu(self.dequantize(), approximate), self);
}

at::Tensor _adaptive_avg_pool2d(Tensor self, List size) {
  check_per_tensor("adaptive_avg_pool2d", self);
  return quantized_like(at::_adaptive_avg_pool2d(self.dequantize(), size), self);
}

at::Tensor quantized_max_pool2d(Tensor self, List window, List stride, List padding, List dilation,
                                bool ceil_mode) {
  check_per_tensor("max_pool2d", self);
  return quantized_like(
      at::max_pool2d(self.dequantize(), window, stride, padding, dilation, ceil_mode), self);
}

}  // namespace quantized
}  // namespace ocl::ops
