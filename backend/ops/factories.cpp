// Tensors computed from their own indices.
#include "generated/factories.h"

#include <ATen/native/RangeUtils.h>
#include <ATen/native/UnaryOps.h>
#include <ATen/ops/arange.h>

namespace ocl::ops {
namespace {

// In scaled Bessel functions, which a large beta does not overflow.
void kaiser_kernel(at::TensorIteratorBase& iter, int64_t length, double beta) {
  static constexpr Pointwise op{
      .inputs = "place",
      .scalars = "middle beta",
      .floating =
          "real x = beta * sqrt(fabs(1 - (place / middle - 1) * (place / middle - 1)));"
          "out = bessel_i(0, x, true) / bessel_i(0, beta, true) * exp(x - beta);",
      .library = "special/bessel.cl"};
  c10::DeviceGuard guard(iter.device());
  run(op, iter, {(length - 1) / 2.0, std::abs(beta)});
}

}  // namespace

at::Tensor& arange_start_out(const at::Scalar& start, const at::Scalar& end, const at::Scalar& step,
                             at::Tensor& out) {
  int64_t count = out.scalar_type() == at::kLong
                      ? at::native::compute_arange_size<int64_t>(start, end, step)
                      : at::native::compute_arange_size<double>(start, end, step);
  if (out.numel() != count) {
    if (out.numel()) {
      TORCH_WARN("arange gives ", count,
                 " elements, perhaps through rounding, but `out` has shape ", out.sizes(),
                 ". The out tensor will be resized.");
    }
    out.resize_({count});
  }
  fill_contiguous(out, [&](Tensor result) {
    if (out.scalar_type() == at::kDouble && !has_fp64()) {
      result.view(-1)
          .copy_(at::arange(count, out.options().dtype(at::kLong)))
          .mul_(step)
          .add_(start);
      return;
    }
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

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(kaiser_window_stub, &ocl::ops::kaiser_kernel)
}
