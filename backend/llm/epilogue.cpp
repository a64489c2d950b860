// A product with pointwise code behind it, for torch_ocl/_compiler/epilogues.py.
#include <ATen/ops/empty.h>

#include "engines/matmul/gemm.h"
#include "llm/library.h"

namespace ocl::llm {
namespace {

using Maybe = const std::optional<at::Tensor>&;
constexpr const char* kName = "_product_then";

// The code's result, and with `keep` the product's own.
std::vector<at::Tensor> results_for(Tensor a, Tensor b, Maybe, Maybe, std::string_view, bool keep) {
  check_floating(kName, "a", a), check_rank(kName, "a", a, 2), check_rank(kName, "b", b, 2);
  check_shape(kName, "b", b, {a.sym_size(1), b.sym_size(1)});
  std::vector<at::Tensor> results(1 + keep);
  for (at::Tensor& result : results)
    result = at::empty_symint({a.sym_size(0), b.sym_size(1)}, a.options());
  return results;
}

std::vector<at::Tensor> product_then(Tensor a, Tensor b, Maybe bias, Maybe other,
                                     std::string_view code, bool keep) {
  std::vector<at::Tensor> results = results_for(a, b, bias, other, code, keep);
  Tensor out = results[0];
  at::Tensor addend = bias.value_or(at::Tensor()), second = other.value_or(at::Tensor());
  Devices(kName).add("a", a).add("b", b).add("bias", addend).add("other", second);
  for (Tensor operand : {b, addend, second}) check_same_dtype(kName, "a", a, "operand", operand);
  c10::DeviceGuard guard(a.device());
  Product product =
      a.size(1) ? product_of(out, a, b, addend)
                : product_of(out, a.new_zeros({a.size(0), 1}), b.new_zeros({1, b.size(1)}), addend);
  if (second.defined()) {
    second = second.reshape(out.sizes()).contiguous();
    if (second.storage_offset() % 4) second = second.clone();
  }
  product.epilogue = {code, second, keep ? results[1] : at::Tensor()};
  multiply(std::move(product));
  return results;
}

TORCH_LIBRARY_FRAGMENT(ocl, library) {
  library.def(
      "_product_then(Tensor a, Tensor b, Tensor? bias, Tensor? other, str code, bool keep) -> "
      "Tensor[]",
      {at::Tag::flexible_layout});
  library.impl(kName, c10::DispatchKey::Meta, results_for);
  library.impl(kName, c10::DispatchKey::PrivateUse1, product_then);
}

}  // namespace
}  // namespace ocl::llm
