// Fused SGD, Adagrad, Adam and AdamW: a whole update in one pass, for many parameters in one
// launch.
#include "generated/optimizers.h"

#include "engines/elementwise/foreach.h"

namespace ocl::ops {
namespace {

using Tensors = at::TensorList;

// The part that all share. It leaves the parameter in `p` and the gradient to follow in `g`.
class Update {
 public:
  Update(Tensors parameters, Tensors grads, Tensor rate, double decay, bool maximize,
         Optional grad_scale, Optional found_inf) {
    bool scaled = is_given(grad_scale);
    lists.list("p", parameters, Foreach::update)
        .list("grad", grads, scaled ? Foreach::update : Foreach::read);
    rate.is_cpu() ? lists.numbers("rate", rate.item()) : lists.singles("rate", rate);
    if (decay != 0) lists.numbers("decay", {decay});
    if (scaled) {
      lists.singles("scale", *grad_scale);
      body += "grad /= scale;";
    }
    if (is_given(found_inf)) {
      lists.singles("found_inf", *found_inf);
      setup += "if (FIRST(found_inf) == 1) return;";
    }
    body += maximize ? "vec g = -grad;" : "vec g = grad;";
  }

  void run(const char* name) const {
    TORCH_CHECK(lists.fits(), name,
                ": the parameters, gradients and optimizer states must be dense floating-point "
                "tensors with the same dtype, device and layout; use foreach=True otherwise");
    lists.run(body, setup);
  }

  Foreach lists;
  std::string setup, body;
};

void adam(bool decoupled, Tensors self, Tensors grads, Tensors means, Tensors squares,
          Tensors largest, Tensors steps, Tensor rate, double beta1, double beta2, double decay,
          double eps, bool amsgrad, bool maximize, Optional grad_scale, Optional found_inf) {
  if (self.empty()) return;
  Update update(self, grads, rate, decay, maximize, grad_scale, found_inf);
  update.lists.list("mean", means, Foreach::update).list("square", squares, Foreach::update);
  // One minus each beta, which float32 holds far more precisely than the beta.
  update.lists.singles("steps", steps)
      .numbers("blend1", {1 - beta1})
      .numbers("blend2", {1 - beta2})
      .numbers("eps", {eps});
  update.setup +=
      "vec pace = rate / -expm1(steps * log1p(-blend1));"
      "vec unbias = 1 / sqrt(-expm1(steps * log1p(-blend2)));";
  if (decay != 0) update.body += decoupled ? "p -= rate * decay * p;" : "g += decay * p;";
  update.body +=
      "mean = linear_blend(mean, g, blend1); square = linear_blend(square, g * g, blend2);";
  if (amsgrad) update.lists.list("largest", largest, Foreach::update);
  update.body +=
      amsgrad ? "vec spread = largest = maximum(largest, square);" : "vec spread = square;";
  update.body += "p -= pace * mean / (sqrt(spread) * unbias + eps);";
  update.run(decoupled ? "fused AdamW" : "fused Adam");
}

}  // namespace

void _fused_sgd__tensor_lr(Tensors self, Tensors grads, Tensors velocities, double decay,
                           double momentum, Tensor rate, double dampening, bool nesterov,
                           bool maximize, bool is_first_step, Optional grad_scale,
                           Optional found_inf) {
  if (self.empty()) return;
  Update update(self, grads, rate, decay, maximize, grad_scale, found_inf);
  if (decay != 0) update.body += "g += decay * p;";
  if (!velocities.empty()) {
    update.lists.list("velocity", velocities, Foreach::update).numbers("momentum", {momentum});
    update.lists.numbers("share", {1 - dampening}).numbers("first", {is_first_step});
    update.body += "velocity = first != 0 ? g : momentum * velocity + share * g;";
    update.body += nesterov ? "g += momentum * velocity;" : "g = velocity;";
  }
  update.body += "p -= rate * g;";
  update.run("fused SGD");
}

void _fused_sgd_(Tensors self, Tensors grads, Tensors velocities, double decay, double momentum,
                 double rate, double dampening, bool nesterov, bool maximize, bool is_first_step,
                 Optional grad_scale, Optional found_inf) {
  _fused_sgd__tensor_lr(self, grads, velocities, decay, momentum, number(rate), dampening, nesterov,
                        maximize, is_first_step, grad_scale, found_inf);
}

void _fused_adagrad__tensor_lr(Tensors self, Tensors grads, Tensors sums, Tensors steps,
                               Tensor rate, double slowing, double decay, double eps, bool maximize,
                               Optional grad_scale, Optional found_inf) {
  if (self.empty()) return;
  Update update(self, grads, rate, decay, maximize, grad_scale, found_inf);
  update.lists.list("sum", sums, Foreach::update).singles("steps", steps);
  update.lists.numbers("slowing", {slowing}).numbers("eps", {eps});
  if (decay != 0) update.body += "g += decay * p;";
  update.body += "sum += g * g; p -= rate / (1 + (steps - 1) * slowing) * g / (sqrt(sum) + eps);";
  update.run("fused Adagrad");
}

void _fused_adagrad_(Tensors self, Tensors grads, Tensors sums, Tensors steps, double rate,
                     double slowing, double decay, double eps, bool maximize, Optional grad_scale,
                     Optional found_inf) {
  _fused_adagrad__tensor_lr(self, grads, sums, steps, number(rate), slowing, decay, eps, maximize,
                            grad_scale, found_inf);
}

#define OCL_ADAM(name, decoupled, Rate, as_tensor)                                               \
  void name(Tensors self, Tensors grads, Tensors means, Tensors squares, Tensors largest,        \
            Tensors steps, Rate rate, double beta1, double beta2, double decay, double eps,      \
            bool amsgrad, bool maximize, Optional grad_scale, Optional found_inf) {              \
    adam(decoupled, self, grads, means, squares, largest, steps, as_tensor, beta1, beta2, decay, \
         eps, amsgrad, maximize, grad_scale, found_inf);                                         \
  }
OCL_ADAM(_fused_adam_, false, double, number(rate))
OCL_ADAM(_fused_adamw_, true, double, number(rate))
OCL_ADAM(_fused_adam__tensor_lr, false, Tensor, rate)
OCL_ADAM(_fused_adamw__tensor_lr, true, Tensor, rate)

}  // namespace ocl::ops
