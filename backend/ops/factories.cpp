// Tensors computed from their own indices.
#include "generated/factories.h"

#include <ATen/ops/arange.h>

#include "ops/layout.h"

namespace ocl::ops {

at::Tensor& arange_start_out(const at::Scalar& start, const at::Scalar& end, const at::Scalar& step,
                             at::Tensor& out) {
  // PyTorch's meta kernel checks the bounds and counts the elements.
  int64_t count = at::arange(start, end, step, out.options().device(at::kMeta)).numel();
  if (out.numel() != count) at::native::resize_output(out, {count});
  fill_contiguous(out, [&](const at::Tensor& result) {
    // The CPU computes in float64. Each number comes as two floats, to get as close without it.
    auto residue = [&](const at::Scalar& number) {
      bool single = math_type(out.scalar_type()) == at::kFloat;
      return single ? number.toDouble() - static_cast<float>(number.toDouble()) : 0.0;
    };
    Variant::scalar(out.scalar_type())
        .launch("factories.cl", "arange", count, result, count, start, step, residue(start),
                residue(step));
  });
  return out;
}

}  // namespace ocl::ops
