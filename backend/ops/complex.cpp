// Making complex tensors from real ones.
#include "generated/complex.h"

#include <ATen/native/TensorFactories.h>

namespace ocl::ops {
namespace {

constexpr Pointwise kParts{
    .inputs = "a b", .outputs = "x y", .floating = "x = a; y = b;", .soft = "x = a; y = b;"};
constexpr Pointwise kPolar{.inputs = "a b",
                           .outputs = "x y",
                           .floating = "x = a * cos(b); y = a * sin(b);",
                           .soft = "x = soft_mul(a, soft_cos(b)); y = soft_mul(a, soft_sin(b));"};

template <const Pointwise& op>
void from_pair(at::TensorIterator& iter) {
  map(op, {part(iter.tensor(0), 0), part(iter.tensor(0), 1)}, {iter.tensor(1), iter.tensor(2)});
}

}  // namespace
}  // namespace ocl::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(complex_stub, &ocl::ops::from_pair<ocl::ops::kParts>)
REGISTER_PRIVATEUSE1_DISPATCH(polar_stub, &ocl::ops::from_pair<ocl::ops::kPolar>)
}  // namespace at::native
