// Pointwise float64 on a device that lacks it, as arithmetic on its bits.
#include <ATen/ops/empty.h>
#include <ATen/ops/view_as_real.h>

#include <map>
#include <mutex>
#include <regex>

#include "engines/elementwise/pointwise.h"

namespace ocl {
namespace {

// It stays where it is, as the engine remembers kernels by its address.
const Pointwise& over_bits(const Pointwise& op, bool is_complex) {
  struct Derived {
    std::string inputs, scalars, outputs;
    Pointwise op;
  };
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<const Pointwise*, bool>, Derived>;
  std::lock_guard lock(mutex);
  auto [entry, is_new] = known.try_emplace({&op, is_complex});
  Derived& derived = entry->second;
  if (!is_new) return derived.op;
  auto names = [&](const char* given) {
    return std::regex_replace(given, std::regex(R"(\w+)"),
                              is_complex ? "$&_real $&_imaginary" : "$&");
  };
  derived = {names(op.inputs), names(op.scalars), names(op.outputs)};
  return derived.op = {.inputs = derived.inputs.c_str(),
                       .scalars = derived.scalars.c_str(),
                       .outputs = derived.outputs.c_str(),
                       .code = is_complex ? op.soft_complex : op.soft,
                       .library = "special/soft_functions.cl"};
}

void add_bits(std::vector<at::Tensor>& list, const at::Tensor& tensor) {
  if (!tensor.is_complex()) return list.push_back(tensor.view(at::kLong));
  for (const at::Tensor& part : at::view_as_real(tensor).unbind(-1)) add_bits(list, part);
}

}  // namespace

bool try_softly(const Pointwise& op, at::TensorIteratorBase& iter, at::ArrayRef<at::Scalar> scalars,
                at::ScalarType dtype) {
  bool is_complex = dtype == at::kComplexDouble;
  if (!(is_complex ? op.soft_complex != nullptr : dtype == at::kDouble) || has_fp64()) return false;
  std::vector<at::Tensor> results, outputs, inputs;
  for (int i = 0; i < iter.ntensors(); ++i) {
    const at::Tensor& given = iter.tensor(i);
    if (i >= iter.noutputs()) {
      add_bits(inputs, given.to(dtype));
      continue;
    }
    bool is_direct = given.scalar_type() == dtype;
    results.push_back(is_direct ? given : at::empty(given.sizes(), given.options().dtype(dtype)));
    add_bits(outputs, results.back());
  }
  std::vector<at::Scalar> numbers;
  for (const at::Scalar& scalar : scalars) {
    auto words = number_words(scalar, dtype);
    numbers.insert(numbers.end(), words.begin(), words.begin() + 1 + is_complex);
  }
  map(over_bits(op, is_complex), outputs, inputs, numbers, at::kLong);
  for (int i = 0; i < iter.noutputs(); ++i) {
    if (!results[i].is_same(iter.tensor(i))) iter.tensor(i).copy_(results[i]);
  }
  return true;
}

}  // namespace ocl
