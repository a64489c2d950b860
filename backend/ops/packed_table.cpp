// Private operators for weights in bitsandbytes' 4-bit formats; see kernels/packed/table.cl.
#include "engines/packed/packed.h"
#include "generated/packed.h"
#include "ops/checks.h"

namespace ocl::ops {
namespace {

void check_part(const char* op, const char* name, Tensor part, at::ScalarType dtype,
                int64_t count) {
  TORCH_CHECK(part.scalar_type() == dtype && part.numel() >= count, op, ": expected ", name,
              " to have ", count, " elements of ", dtype, ", but got ", part.numel(), " of ",
              part.scalar_type());
}

void check_sizes(const char* op, List shape) {
  for (int64_t size : shape)
    TORCH_CHECK(size >= 0, op, ": the weight's shape ", shape, " has a negative size");
}

// The levels may be stored in any dtype. The names in errors are bitsandbytes'.
PackedWeight weight_from(const char* op, int64_t width, int64_t depth, Tensor stored, Tensor scales,
                         Tensor values, int64_t block, Optional scale_levels = {},
                         Optional scale_values = {}, Optional scale_mean = {}) {
  TORCH_CHECK(block >= 32 && std::has_single_bit<uint64_t>(block), op,
              ": expected a blocksize that is a power of two from 32 on, but got ", block);
  at::Tensor levels = stored.scalar_type() == at::kByte
                          ? stored
                          : stored.detach().contiguous().view(-1).view(at::kByte);
  check_part(op, "the packed weight", levels, at::kByte, ceil_div(width * depth, 2));
  check_part(op, "code", values, at::kFloat, 16);
  int64_t blocks = ceil_div(width * depth, block);
  check_part(op, "absmax", scales, at::kFloat, scale_levels ? ceil_div(blocks, 256) : blocks);
  PackedWeight weight{PackedWeight::table, width, depth, levels, scales, block, values};
  if (!scale_levels) return weight;
  TORCH_CHECK(scale_values && scale_mean, op, ": absmax_8bit needs absmax_code and absmax_offset");
  check_part(op, "absmax_8bit", weight.scale_levels = *scale_levels, at::kByte, blocks);
  check_part(op, "absmax_code", weight.scale_values = *scale_values, at::kFloat, 256);
  // A model that is quantised in a half type may have the mean in it.
  check_part(op, "absmax_offset", weight.scale_mean = scale_mean->to(at::kFloat), at::kFloat, 1);
  return weight;
}

}  // namespace

at::Tensor _linear_4bit(Tensor x, Tensor stored, List shape, Tensor scales, Tensor values,
                        int64_t block, Optional bias, Optional scale_levels, Optional scale_values,
                        Optional scale_mean) {
  const char* op = "gemm_4bit";
  check_floating(op, "A", x);
  check_sizes(op, shape);
  TORCH_CHECK(shape.size() == 2 && x.dim() > 0 && x.size(-1) == shape[1], op,
              ": an input of the shape ", x.sizes(), " does not fit a weight of the shape ", shape);
  if (bias) check_shape(op, "bias", *bias, {shape[0]});
  PackedWeight weight = weight_from(op, shape[0], shape[1], stored, scales, values, block,
                                    scale_levels, scale_values, scale_mean);
  at::DimVector sizes(x.sizes().slice(0, x.dim() - 1));
  at::Tensor rows = x.reshape({c10::multiply_integers(sizes), shape[1]});
  sizes.push_back(shape[0]);
  return multiply_packed(rows, weight, bias ? bias->to(x.scalar_type()) : at::Tensor())
      .resize_(sizes);
}

at::Tensor _dequantize_4bit(Tensor stored, List shape, Tensor scales, Tensor values, int64_t block,
                            at::ScalarType dtype) {
  const char* op = "dequantize_4bit";
  TORCH_CHECK(dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16, op,
              ": expected the dtype float32, float16 or bfloat16, but got ", dtype);
  check_sizes(op, shape);
  // Columns mean nothing here, and each size must fit 32 bits.
  int64_t count = c10::multiply_integers(shape), depth = count && shape.size() ? shape.back() : 1;
  return unpack(weight_from(op, count / depth, depth, stored, scales, values, block), dtype)
      .resize_(shape);
}

}  // namespace ocl::ops
