// Between floats and quantized tensors. PyTorch checks the arguments and makes the tensors.
#include "generated/quantized.h"

#include <ATen/native/quantized/AffineQuantizer.h>
#include <ATen/ops/_empty_affine_quantized.h>
#include <ATen/ops/_empty_per_channel_affine_quantized.h>
#include <ATen/ops/empty.h>

#include "ops/layouts/quantized.h"

namespace ocl::ops {
namespace {

std::pair<double, double> limits_of(Tensor quantized) {
  switch (quantized.scalar_type()) {
    case at::kQUInt8:
      return {0, UINT8_MAX};
    case at::kQInt8:
      return {INT8_MIN, INT8_MAX};
    default:
      return {INT32_MIN, INT32_MAX};
  }
}

// The rounding is the CPU's, which adds the zero point first.
void quantize(Tensor x, Tensor quantized, Tensor inverse, Tensor zero) {
  static constexpr Pointwise to_bytes{
      .inputs = "x inverse zero",
      .scalars = "low high",
      .floating = "rint(fmax(fmin(fma(x, inverse, zero), high), low))"};
  // No float is the largest int32, so the result travels as a float's bits.
  static constexpr Pointwise to_words{
      .inputs = "x inverse zero",
      .floating = "WIDE(as_float)(JOIN(WIDE(convert_int), _sat)(rint(fma(x, inverse, zero))))"};
  auto [low, high] = limits_of(quantized);
  at::Tensor out = integers_of(quantized);
  out.itemsize() == 1 ? map(to_bytes, {out}, {x, inverse, zero}, {low, high}, at::kFloat)
                      : map(to_words, {out.view(at::kFloat)}, {x, inverse, zero});
}

void dequantize(Tensor quantized, Tensor x, Tensor scale, Tensor zero) {
  static constexpr Pointwise op{.inputs = "level scale zero", .floating = "(level - zero) * scale"};
  map(op, {x}, {integers_of(quantized), scale, zero});
}

// One float32 for each channel, in a shape that broadcasts to the tensor's.
at::Tensor along(Tensor numbers, Tensor tensor, int64_t axis) {
  at::DimVector sizes(tensor.dim(), 1);
  sizes[axis] = numbers.numel();
  return numbers.to(tensor.device(), at::kFloat).view(sizes);
}

// An iterator takes only one number from the CPU.
at::Tensor zero_for(Tensor x, int64_t zero) { return x.new_full({}, zero, at::kFloat); }

void quantize_tensor(Tensor x, at::Tensor& quantized, double scale, int64_t zero) {
  quantize(x, quantized, number(1.0f / static_cast<float>(scale)), zero_for(x, zero));
}

void dequantize_tensor(Tensor quantized, at::Tensor& x, double scale, int64_t zero) {
  dequantize(quantized, x, number(scale), zero_for(x, zero));
}

void quantize_channels(Tensor x, at::Tensor& quantized, Tensor scales, Tensor zeros, int64_t axis) {
  auto [low, high] = limits_of(quantized);
  if (!zeros.is_floating_point()) {
    TORCH_CHECK(zeros.ge(int64_t(low)).logical_and_(zeros.le(int64_t(high))).all().item<bool>(),
                "quantize_per_channel: a zero_point is outside the range of ",
                quantized.scalar_type());
  }
  // The CPU takes a scale of zero for one, if the zero points are floats.
  at::Tensor scale = along(scales, x, axis);
  if (zeros.is_floating_point()) scale = scale.masked_fill(scale.eq(0), 1);
  quantize(x, quantized, scale.reciprocal(), along(zeros, x, axis));
}

void dequantize_channels(Tensor quantized, at::Tensor& x, Tensor scales, Tensor zeros,
                         int64_t axis) {
  dequantize(quantized, x, along(scales, x, axis), along(zeros, x, axis));
}

at::TensorOptions quantized_options(Tensor integers) {
  return integers.options().dtype(c10::toQIntType(integers.scalar_type()));
}

}  // namespace

void check_whole_bytes(at::ScalarType dtype) {
  TORCH_CHECK_NOT_IMPLEMENTED(dtype != at::kQUInt4x2 && dtype != at::kQUInt2x4,
                              "ocl devices have quantized tensors of quint8, qint8 and qint32, but "
                              "not of ",
                              c10::getDtypeNames(dtype).first, ". Keep those on the CPU.");
}

at::Tensor integers_of(Tensor quantized) {
  check_whole_bytes(quantized.scalar_type());
  return at::empty({0}, quantized.options().dtype(c10::toUnderlying(quantized.scalar_type())))
      .set_(quantized.storage(), quantized.storage_offset(), quantized.sizes(),
            quantized.strides());
}

at::Tensor _make_per_tensor_quantized_tensor(Tensor self, double scale, int64_t zero) {
  at::Tensor out = at::_empty_affine_quantized(self.sizes(), quantized_options(self), scale, zero,
                                               self.suggest_memory_format());
  integers_of(out).copy_(self);
  return out;
}

at::Tensor _make_per_channel_quantized_tensor(Tensor self, Tensor scales, Tensor zeros,
                                              int64_t axis) {
  at::Tensor out = at::_empty_per_channel_affine_quantized(self.sizes(), scales, zeros, axis,
                                                           quantized_options(self));
  integers_of(out).copy_(self);
  return out;
}

}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(quantize_tensor_per_tensor_affine_stub, &ocl::ops::quantize_tensor)
REGISTER_PRIVATEUSE1_DISPATCH(quantize_tensor_per_channel_affine_stub, &ocl::ops::quantize_channels)
REGISTER_PRIVATEUSE1_DISPATCH(quantize_tensor_per_channel_float_qparams_stub,
                              &ocl::ops::quantize_channels)
REGISTER_PRIVATEUSE1_DISPATCH(dequantize_tensor_per_tensor_affine_stub,
                              &ocl::ops::dequantize_tensor)
REGISTER_PRIVATEUSE1_DISPATCH(dequantize_tensor_per_channel_affine_stub,
                              &ocl::ops::dequantize_channels)
REGISTER_PRIVATEUSE1_DISPATCH(dequantize_tensor_per_channel_float_qparams_stub,
                              &ocl::ops::dequantize_channels)
REGISTER_PRIVATEUSE1_DISPATCH(quantize_tensor_per_tensor_affine_sub_byte_stub,
                              [](const Tensor&, Tensor& quantized, float, float) {
                                ocl::ops::check_whole_bytes(quantized.scalar_type());
                              })
}  // namespace at::native
