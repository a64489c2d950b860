// Squared error, smooth L1 and negative log likelihood; other pointwise losses are in table.yaml.
#include "generated/loss.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/Reduction.h>

#include "engines/reduce/reduce.h"

namespace ocl::ops {
namespace {

// Scores as [batch, classes, positions], and a target for each sample and position.
struct Likelihood {
  at::Tensor target, weight;
  Around shape;
  int64_t ignored;

  Likelihood(Tensor scores, Tensor labels, Optional weights, int64_t ignored)
      : target(labels.to(at::kLong).contiguous()),
        weight(contiguous(weights)),
        shape(scores, scores.dim() == 1 ? 0 : 1),
        ignored(ignored) {
    floating(scores.scalar_type());
    TORCH_CHECK(labels.scalar_type() == at::kLong || labels.scalar_type() == at::kByte,
                "expected target dtype to be Long or Byte, but got ", labels.scalar_type());
    TORCH_CHECK(!weight.defined() || weight.dtype() == scores.dtype(),
                "nll_loss: expected scalar type ", scores.scalar_type(), " but found ",
                weight.scalar_type(), " for weight");
    TORCH_CHECK(!weight.defined() || weight.numel() == shape.length,
                "weight tensor should be defined either for all or no classes");
  }

  template <class... Arguments>
  void launch(const char* name, Tensor scores, const Arguments&... arguments) const {
    int64_t count = shape.outer * shape.inner;
    Variant::scalar(scores.scalar_type())
        .launch("loss.cl", name, count, scores, target, weight, count, shape.length, shape.inner,
                ignored, Faults{}, arguments...);
  }

  void forward(Tensor scores, int64_t reduction, Tensor output, Tensor total_weight) const {
    static constexpr Pointwise finish{
        .inputs = "loss weight",
        .scalars = "average",
        .outputs = "out total",
        .floating = "out = average != 0 ? divided(loss, weight) : loss; total = weight;"};
    at::ScalarType math = math_type(scores.scalar_type());
    at::Tensor terms = new_tensor({2, shape.outer * shape.inner}, math);
    launch("nll_loss", scores.contiguous(), terms);
    if (reduction == at::Reduction::None && scores.dim() > 1) {
      output.copy_(terms[0].view(output.sizes()));
      total_weight.zero_();
      return;
    }
    at::Tensor sums = terms.sum(1);
    map(finish, {output, total_weight}, {sums[0], sums[1]}, {reduction == at::Reduction::Mean});
  }

  void backward(Tensor grad, int64_t reduction, Tensor total_weight, Tensor grad_input) const {
    check_same_dtype("nll_loss backward", "input", grad_input, "grad_output", grad);
    check_same_dtype("nll_loss backward", "input", grad_input, "total_weight", total_weight);
    bool each = reduction == at::Reduction::None;
    TORCH_CHECK(grad.numel() == (each ? shape.outer * shape.inner : 1) && total_weight.numel() == 1,
                "nll_loss backward: a gradient of shape ", grad.sizes(),
                " does not fit a target of shape ", target.sizes());
    fill_contiguous(grad_input, [&](Tensor result) {
      launch("nll_loss_backward", result.zero_(), grad.contiguous(), each,
             reduction == at::Reduction::Mean ? total_weight : at::Tensor());
    });
  }
};

void check_images(Tensor self, Tensor target) {
  TORCH_CHECK(self.dim() == 4 && target.dim() == 3 && self.size(0) == target.size(0) &&
                  self.sizes().slice(2) == target.sizes().slice(1),
              "nll_loss2d: size mismatch (got input: ", self.sizes(), ", target: ", target.sizes(),
              ")");
}

// Sums or averages code over x0, x1 and the parameter p, with no tensor of its terms.
void reduce_loss(const char* term, double p, const at::TensorIteratorBase& iter, Tensor self,
                 Tensor target, int64_t reduction, Tensor out) {
  static constexpr Pointwise ratio{
      .inputs = "total", .scalars = "count", .floating = "divided(total, count)"};
  at::ScalarType dtype = floating(iter.common_dtype());
  at::DimVector sizes = at::infer_size_dimvector(self.sizes(), target.sizes());
  int64_t count = c10::multiply_integers(sizes);
  at::Tensor total = new_tensor(at::DimVector(sizes.size(), 1), math_type(dtype));
  auto here = [&](Tensor x) { return x.to(out.device()).expand(sizes); };
  count ? reduce({Reduction::sum, term}, {total}, {here(self), here(target)}, dtype, p)
        : void(total.zero_());
  map(ratio, {out.resize_({})}, {total.view(at::IntArrayRef())},
      {reduction == at::Reduction::Mean ? count : 1});
}

}  // namespace

void mse_loss_out(at::TensorIteratorBase& iter, Tensor self, Tensor target, int64_t reduction,
                  Tensor out) {
  static constexpr Pointwise each{.inputs = "x0 x1", .floating = "(x0 - x1) * (x0 - x1)"};
  if (reduction == at::Reduction::None) return run(each, iter);
  reduce_loss(each.floating, 0, iter, self, target, reduction, out);
}

void smooth_l1_loss_out(at::TensorIteratorBase& iter, Tensor self, Tensor target, int64_t reduction,
                        double beta, Tensor out) {
  static constexpr Pointwise each{
      .inputs = "x0 x1",
      .scalars = "p",
      .floating = "fabs(x0 - x1) < p ? (x0 - x1) * (x0 - x1) / 2 / p : fabs(x0 - x1) - p / 2"};
  if (reduction == at::Reduction::None) return run(each, iter, {beta});
  reduce_loss(each.floating, beta, iter, self, target, reduction, out);
}

void nll_loss_forward_output(Tensor self, Tensor target, Optional weight, int64_t reduction,
                             int64_t ignore_index, Tensor output, Tensor total_weight) {
  Likelihood(self, target, weight, ignore_index).forward(self, reduction, output, total_weight);
}

void nll_loss_backward_grad_input(Tensor grad, Tensor self, Tensor target, Optional weight,
                                  int64_t reduction, int64_t ignore_index, Tensor total_weight,
                                  Tensor grad_input) {
  Likelihood(self, target, weight, ignore_index)
      .backward(grad, reduction, total_weight, grad_input);
}

Two nll_loss2d_forward(Tensor self, Tensor target, Optional weight, int64_t reduction,
                       int64_t ignore_index) {
  check_images(self, target);
  at::Tensor output = new_tensor(
      reduction == at::Reduction::None ? target.sizes() : at::IntArrayRef(), self.scalar_type());
  at::Tensor total_weight = new_tensor({}, self.scalar_type());
  nll_loss_forward_output(self, target, weight, reduction, ignore_index, output, total_weight);
  return {output, total_weight};
}

at::Tensor nll_loss2d_backward(Tensor grad, Tensor self, Tensor target, Optional weight,
                               int64_t reduction, int64_t ignore_index, Tensor total_weight) {
  check_images(self, target);
  at::Tensor grad_input = new_tensor(self.sizes(), self.scalar_type());
  nll_loss_backward_grad_input(grad, self, target, weight, reduction, ignore_index, total_weight,
                               grad_input);
  return grad_input;
}

}  // namespace ocl::ops
