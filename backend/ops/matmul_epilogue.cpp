// A product with pointwise code behind it, for torch_ocl/_compiler/epilogues.py.
#include <ATen/ops/empty.h>

#include "engines/matmul/gemm.h"
#include "generated/matmul.h"
#include "ops/checks.h"

namespace ocl::ops {

// The code's result, and with `keep` the product's own.
std::vector<at::Tensor> _product_then(Tensor a, Tensor b, Optional bias, Optional other,
                                      std::string_view code, bool keep) {
  const char* op = "_product_then";
  check_floating(op, "a", a), check_rank(op, "a", a, 2), check_rank(op, "b", b, 2);
  check_shape(op, "b", b, {a.sym_size(1), b.sym_size(1)});
  std::vector<at::Tensor> results(1 + keep);
  for (at::Tensor& result : results)
    result = at::empty_symint({a.sym_size(0), b.sym_size(1)}, a.options());
  if (a.is_meta()) return results;
  Tensor out = results[0];
  at::Tensor addend = or_undefined(bias), second = or_undefined(other);
  for (Tensor operand : {b, addend, second}) check_same_dtype(op, "a", a, "operand", operand);
  Product product =
      a.size(1) ? product_of(out, a, b, addend)
                : product_of(out, a.new_zeros({a.size(0), 1}), b.new_zeros({1, b.size(1)}), addend);
  if (second.defined()) {
    second = second.reshape(out.sizes()).contiguous();
    if (second.storage_offset() % 4) second = second.clone();
  }
  product.epilogue = {code, second, keep ? results[1] : at::Tensor()};
  product.planes = matmul_planes();
  Haste haste(Haste::waits);  // for the code's errors
  multiply(std::move(product));
  return results;
}

}  // namespace ocl::ops
