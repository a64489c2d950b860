// The pointwise engine: an OpenCL expression over tensors of any strides and dtypes.
#pragma once

#include <ATen/TensorIterator.h>

#include "launch/variant.h"

namespace ocl {

// Compiled kernels are remembered by this object's address, so it must be static.
struct Pointwise {
  // Names, separated by spaces. In the code each is a `vec` (kernels/common/types.cl).
  const char* inputs = "";
  const char* scalars = "";
  const char* outputs = "out";

  // For each class of dtype: an expression, or statements that set the outputs. `code` serves the
  // classes that have nothing of their own. A class with neither is Unsupported.
  const char* floating = nullptr;
  const char* integral = nullptr;
  const char* boolean = nullptr;
  const char* code = nullptr;
  const char* complex = nullptr;  // over kernels/common/complex.cl; `code` does not serve it
  // For float64 on a device without it: code over the bits, in kernels/special/soft_functions.cl.
  const char* soft = nullptr;
  const char* soft_complex = nullptr;  // the same, where an operand `x` is x_real and x_imaginary

  // A file of functions that the code calls. They take single elements, and so may branch.
  const char* library = nullptr;

  // Numbers given as CPU tensors keep their precision beside half-precision tensors.
  bool exact_numbers = false;
  // The input that an integer dtype divides by. A zero there raises at the next synchronisation.
  const char* divisor = nullptr;
  // Moves elements of the output's dtype without looking at them, so any dtype will do.
  bool bitwise = false;
};

// Computes in `dtype` if one is given.
void run(const Pointwise& op, at::TensorIteratorBase& iter, at::ArrayRef<at::Scalar> scalars = {},
         std::optional<at::ScalarType> dtype = std::nullopt);

// Plans what run() would do with real tensors. The result only launches, on the current stream, and
// is valid while the tensors keep their memory.
std::function<void()> prepare(const Pointwise& op, at::TensorIteratorBase& iter,
                              at::ArrayRef<at::Scalar> scalars);

// For operators' own steps: the inputs broadcast to the outputs, which exist. The arithmetic is in
// math_type() of the first output's dtype, unless `dtype` is given.
void map(const Pointwise& op, at::TensorList outputs, at::TensorList inputs,
         at::ArrayRef<at::Scalar> scalars = {}, std::optional<at::ScalarType> dtype = std::nullopt);

// Serves run() where the dtype is float64 or complex128, the device lacks it, and `op` has the
// code.
bool try_softly(const Pointwise& op, at::TensorIteratorBase& iter, at::ArrayRef<at::Scalar> scalars,
                at::ScalarType dtype);

// A kernel for one of PyTorch's dispatch stubs.
template <const Pointwise& op, class Iterator, class... Numbers>
void as_stub(Iterator& iter, Numbers... numbers) {
  run(op, iter, std::array<at::Scalar, sizeof...(Numbers)>{at::Scalar(numbers)...});
}

}  // namespace ocl
