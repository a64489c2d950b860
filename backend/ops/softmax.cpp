// Softmax and its logarithm, along any dimension.
#include "generated/softmax.h"

#include "engines/reduce/reduce.h"
#include "launch/rows.h"

namespace ocl::ops {
namespace {

// Whether the rows are so few and long that a team for each would leave the device idle.
bool is_narrow(const Variant& variant, const Around& shape) {
  int64_t cores = variant.device.properties.cores, beside = variant.cpu_schedule ? 8 : kWave / 2;
  int64_t groups = shape.outer * ceil_div(shape.inner, beside);
  return 2 * groups <= cores &&
         shape.length * std::min(shape.inner, beside) >= (variant.cpu_schedule ? 1 << 20 : 1 << 16);
}

// The reduction and pointwise engines share each row among all work-groups.
void in_steps(bool logarithm, Tensor out, Tensor a, Tensor b, int64_t dim) {
  static constexpr Pointwise plain{.inputs = "x top factor", .floating = "exp(x - top) * factor"},
      logged{.inputs = "x top shift", .floating = "x - top - shift"},
      slope{.inputs = "dy y sum", .floating = "y * (dy - sum)"},
      logged_slope{.inputs = "dy y sum", .floating = "dy - exp(y) * sum"};
  at::ScalarType math = math_type(a.scalar_type());
  at::DimVector sizes(a.sizes());
  sizes[c10::maybe_wrap_dim(dim, a.dim())] = 1;
  at::Tensor top = new_tensor(sizes, math), total = new_tensor(sizes, math);
  if (b.defined()) {
    logarithm ? reduce({Reduction::sum}, {total}, {a}, math)
              : reduce({Reduction::sum, "x0 * x1"}, {total}, {a, b}, math);
    return map(logarithm ? logged_slope : slope, {out}, {a, b, total}, {}, math);
  }
  reduce({Reduction::max}, {top}, {a}, math);
  reduce({Reduction::sum, "exp(x0 - x1)", logarithm ? "log(total)" : "1 / total"}, {total},
         {a, top}, math);
  map(logarithm ? logged : plain, {out}, {a, top, total}, {}, math);
}

// `b` is undefined for the forward pass.
void launch(const char* name, bool logarithm, Tensor out, Tensor a, Tensor b, int64_t dim) {
  Around shape(a, dim);
  fill_contiguous(out, [&](Tensor result) {
    Variant variant(floating(a.scalar_type()));
    if (is_narrow(variant, shape)) return in_steps(logarithm, result, a, b, dim);
    variant.type("RESULT", result.scalar_type()).set("LOGARITHM", logarithm);
    at::Tensor first = a.contiguous(), second = contiguous(b);
    if (variant.cpu_schedule) {
      if ((shape.inner > 1 ? shape.inner : shape.length) >= 64) variant.widen_vectors();
      variant.set("RESULT_IS_EXACT", result.scalar_type() == variant.math);
      variant.launch("softmax/cpu.cl", name, shape.outer * ceil_div(shape.inner, variant.lanes),
                     result, first, second, shape.length, shape.inner);
    } else {
      variant.fit([&] {
        TeamRows rows =
            share_rows(variant, shape.outer, shape.length, shape.inner, {result, first, second});
        variant.launch("softmax/gpu.cl", name, rows.count * rows.members, result, first, second,
                       rows);
      });
    }
  });
}

void backward(bool logarithm, Tensor grad_input, Tensor grad, Tensor output, int64_t dim) {
  check_same_dtype("softmax backward", "grad_output", grad, "output", output);
  TORCH_CHECK(grad.sizes() == output.sizes(), "softmax backward: the gradient has shape ",
              grad.sizes(), " and the output ", output.sizes());
  launch("softmax_backward", logarithm, grad_input, grad, output, dim);
}

}  // namespace

void _softmax_out(Tensor self, int64_t dim, bool, Tensor out) {
  launch("softmax", false, out, self, {}, dim);
}

void _log_softmax_out(Tensor self, int64_t dim, bool, Tensor out) {
  launch("softmax", true, out, self, {}, dim);
}

void _softmax_backward_data_out(Tensor grad, Tensor output, int64_t dim, at::ScalarType,
                                Tensor grad_input) {
  backward(false, grad_input, grad, output, dim);
}

void _log_softmax_backward_data_out(Tensor grad, Tensor output, int64_t dim, at::ScalarType,
                                    Tensor grad_input) {
  backward(true, grad_input, grad, output, dim);
}

}  // namespace ocl::ops
