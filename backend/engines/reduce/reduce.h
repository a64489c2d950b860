// The reduction engine: any dimensions of up to four tensors of any strides.
#pragma once

#include "launch/variant.h"

namespace ocl {

// See kernels/reduce/kinds.cl.
struct Reduction {
  enum Kind {
    sum,
    product,
    max,
    min,
    argmax,    // outputs: the value and its index among the reduced elements
    argmin,    //
    sum_pair,  // outputs: the sums of the two terms
    moments,   // outputs: the finished sum of squared deviations, and the mean
    exclusive_or,
  } kind;
  const char* term = "x0";       // over the inputs x0 to x3 and the parameter p
  const char* finish = "total";  // over total and p
  const char* second_term = "";
};

// Reduces the dimensions in which the outputs have size 1. The inputs broadcast to the first of
// them, which has elements and the outputs' rank. An output may be undefined, but not both.
// The arithmetic is in math_type(dtype).
void reduce(const Reduction& op, at::TensorList outputs, at::TensorList inputs,
            at::ScalarType dtype, const at::Scalar& parameter = 0);

}  // namespace ocl
