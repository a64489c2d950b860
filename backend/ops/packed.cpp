// PyTorch's matmuls with 8-bit and 4-bit weights.
#include "generated/packed.h"

#include "engines/packed/packed.h"

namespace ocl::ops {
namespace {

void check_operands(const char* op, Tensor x, Tensor scales, bool takes_float64) {
  TORCH_CHECK(x.dim() == 2, op, ": expected a 2D input, but got the shape ", x.sizes());
  for (at::ScalarType dtype : {x.scalar_type(), scales.scalar_type()}) {
    TORCH_CHECK(dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16 ||
                    (dtype == at::kDouble && takes_float64),
                op, ": expected the input and the scales in float32, float16 or bfloat16, but got ",
                x.scalar_type(), " and ", scales.scalar_type());
  }
}

void check_depth(const char* op, Tensor x, int64_t depth) {
  TORCH_CHECK(x.size(1) == depth, op, ": the weight takes ", depth,
              " features, but the input has the shape ", x.sizes());
}

}  // namespace

at::Tensor _weight_int8pack_mm(Tensor self, Tensor mat2, Tensor scales) {
  const char* op = "_weight_int8pack_mm";
  check_operands(op, self, scales, /*takes_float64=*/true);
  TORCH_CHECK(mat2.scalar_type() == at::kChar && mat2.dim() == 2, op,
              ": expected an int8 weight of two dimensions, but got ", mat2.scalar_type(),
              " of the shape ", mat2.sizes());
  check_depth(op, self, mat2.size(1));
  TORCH_CHECK(scales.dim() == 1 && scales.size(0) == mat2.size(0), op,
              ": expected scales of the shape [", mat2.size(0), "], but got ", scales.sizes());
  return multiply_packed(self, {PackedWeight::int8, mat2.size(0), mat2.size(1), mat2, scales});
}

at::Tensor _weight_int4pack_mm(Tensor self, Tensor mat2, int64_t block, Tensor pairs) {
  const char* op = "_weight_int4pack_mm";
  check_operands(op, self, pairs, /*takes_float64=*/false);
  TORCH_CHECK(mat2.scalar_type() == at::kInt && mat2.dim() == 4 && mat2.size(2) == 32 &&
                  (mat2.size(3) == 1 || mat2.size(3) == 2 || mat2.size(3) == 4),
              op, ": expected a weight from _convert_weight_to_int4pack, but got ",
              mat2.scalar_type(), " of the shape ", mat2.sizes());
  int64_t width = 8 * mat2.size(0), depth = 32 * mat2.size(1) * mat2.size(3);
  check_depth(op, self, depth);
  TORCH_CHECK((block == 32 || block == 64 || block == 128 || block == 256) && depth % block == 0,
              op, ": expected a group size of 32, 64, 128 or 256 that divides ", depth,
              ", but got ", block);
  std::array<int64_t, 3> wanted = {depth / block, width, 2};
  TORCH_CHECK(pairs.sizes() == List(wanted), op, ": expected scales and zeros of the shape ",
              List(wanted), ", but got ", pairs.sizes());
  return multiply_packed(self, {PackedWeight::int4, width, depth, mat2, pairs, block});
}

}  // namespace ocl::ops
