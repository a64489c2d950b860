// GradScaler's steps, which never wait for the device.
#include "generated/grad_scaler.h"

#include "engines/elementwise/foreach.h"

namespace ocl::ops {
namespace {

void check_single(const char* name, Tensor tensor, at::ScalarType dtype) {
  TORCH_CHECK(tensor.numel() == 1 && tensor.scalar_type() == dtype, name, " must be a 1-element ",
              dtype, " tensor.");
}

}  // namespace

void _amp_foreach_non_finite_check_and_unscale_(at::TensorList grads, at::Tensor& found_inf,
                                                Tensor factor) {
  check_single("found_inf", found_inf, at::kFloat);
  check_single("inv_scale", factor, at::kFloat);
  auto unscale = [&](at::TensorList tensors) {
    Foreach lists;
    lists.list("grad", tensors, Foreach::update)
        .singles("factor", factor)
        .singles("flag", found_inf);
    if (!lists.fits()) return false;
    // Work-items that race to the flag all write the same value.
    lists.run("if (any(isfinite(grad) == 0)) *flag_data = 1; grad *= factor;");
    return true;
  };
  if (grads.empty() || unscale(grads)) return;
  for (const at::Tensor& grad : grads) {
    found_inf.masked_fill_(grad.isfinite().all().logical_not_(), 1);
    grad.mul_(factor.squeeze());
  }
}

at::Tensor& _amp_update_scale_(at::Tensor& scale, at::Tensor& streak, Tensor found_inf,
                               double growth, double backoff, int64_t interval) {
  static constexpr Pointwise update{
      .inputs = "scale streak found_inf",
      .scalars = "growth backoff interval",
      .outputs = "new_scale new_streak",
      .floating =
          "mask due = streak + 1 == interval;"
          "new_scale = found_inf != 0 ? scale * backoff : due && isfinite(scale * growth) ? scale "
          "* growth : scale;"
          "new_streak = found_inf != 0 || due ? (vec)0 : streak + 1;"};
  check_single("current_scale", scale, at::kFloat);
  check_single("growth_tracker", streak, at::kInt);
  check_single("found_inf", found_inf, at::kFloat);
  at::Tensor value = scale.view(1), count = streak.view(1);
  map(update, {value, count}, {value, count, found_inf.view(1)}, {growth, backoff, interval});
  return scale;
}

}  // namespace ocl::ops
