// Operators on lists of tensors; their expressions are in table.yaml.
#include "generated/foreach.h"

#include <ATen/ops/_foreach_norm_ops.h>

#include "engines/elementwise/foreach.h"

namespace ocl {
namespace {

// PyTorch's loop is registered for the CPU too, and calls ordinary operators, wherever they run.
constexpr c10::DispatchKeySet kLoop(c10::DispatchKey::CPU);

// False for a kind of argument that only the loop understands.
bool add_argument(Foreach& lists, const std::string& name, const c10::IValue& value) {
  if (value.isTensorList()) {
    lists.list(name, value.toTensorVector());
  } else if (value.isList()) {
    std::vector<at::Scalar> numbers;
    for (const c10::IValue& number : value.toListRef()) numbers.push_back(number.toScalar());
    lists.numbers(name, numbers);
  } else if (!value.isTensor()) {
    lists.numbers(name, value.toScalar());
  } else if (value.toTensor().dim() > 0) {
    return false;
  } else if (value.toTensor().is_cpu()) {
    lists.numbers(name, value.toTensor().item());
  } else {
    lists.singles(name, value.toTensor());
  }
  return true;
}

}  // namespace

void run_foreach(const char* code, const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto& arguments = op.schema().arguments();
  auto values = torch::jit::last(*stack, arguments.size());
  std::vector<at::Tensor> self = values[0].toTensorVector(), results;
  bool in_place = op.schema().returns().empty(),
       known = !self.empty() && self[0].is_privateuseone();
  Foreach lists;
  lists.list("a", self, in_place ? Foreach::update : Foreach::read);
  for (size_t i = 1; i < values.size(); ++i) {
    known &= add_argument(lists, std::string(1, 'a' + i), values[i]);
    known &= !values[i].isList() || values[i].toListRef().size() == self.size();
  }
  if (!known || !lists.fits()) return op.redispatchBoxed(kLoop, stack);

  if (!in_place) {
    for (const at::Tensor& tensor : self)
      results.push_back(new_tensor(tensor.sizes(), tensor.scalar_type(), tensor.strides()));
    if (!lists.list("out", results, Foreach::write).fits()) return op.redispatchBoxed(kLoop, stack);
  }
  lists.run(c10::str(in_place ? "a" : "out", " = (", code, ")"));
  torch::jit::drop(*stack, arguments.size());
  if (!in_place) return torch::jit::push(*stack, std::move(results));
  // Autograd leaves this to the kernels of these operators.
  for (const at::Tensor& tensor : self) tensor.unsafeGetTensorImpl()->bump_version();
}

std::vector<at::Tensor> ops::_foreach_norm_Scalar(at::TensorList self, const at::Scalar& ord,
                                                  std::optional<at::ScalarType> dtype) {
  if (dtype || !(ord.equal(1) || ord.equal(2)) || !Foreach().list("x", self).fits()) {
    return at::_ops::_foreach_norm_Scalar::redispatch(kLoop, self, ord, dtype);
  }
  // Not views, so that each can be changed on its own.
  at::Tensor norms = foreach_norms(self, ord.equal(2)).to(self[0].scalar_type());
  std::vector<at::Tensor> results;
  for (size_t i = 0; i < self.size(); ++i)
    results.push_back(norms.new_empty({0}).set_(norms.storage(), i, {}, {}));
  return results;
}

}  // namespace ocl
