// Softmax and its logarithm, along any dimension.
#include "generated/softmax.h"

#include "engines/rows.h"
#include "ops/layout.h"

namespace ocl::ops {
namespace {

// `b` is undefined for the forward pass.
void launch(const char* name, bool logarithm, Tensor out, Tensor a, Tensor b, int64_t dim) {
  Around shape(a, dim);
  fill_contiguous(out, [&](Tensor result) {
    Variant variant(floating(a.scalar_type()));
    variant.type("RESULT", result.scalar_type()).set("LOGARITHM", logarithm);
    at::Tensor first = a.contiguous(), second = contiguous(b);
    if (variant.cpu_schedule) {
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
