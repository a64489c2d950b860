// The engines that work along dimensions: reductions, scans and sorting.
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

// Defines the macros of that file.
void describe_kind(Variant& variant, const Reduction& op);

// Reduces the dimensions in which the outputs have size 1, for up to four inputs of any strides.
// The inputs broadcast to the first of them, which has elements and the outputs' rank. An output
// may be undefined, but not both. The arithmetic is in math_type(dtype).
void reduce(const Reduction& op, at::TensorList outputs, at::TensorList inputs,
            at::ScalarType dtype, const at::Scalar& parameter = 0);

enum class Scan { sum, product, log_sum_exp, max, min };

// Running totals. The tensors are contiguous [outer, length, inner], with elements; `out` may be
// `in`. The extremes also give the index of their last occurrence.
void scan(Scan kind, const at::Tensor& out, const at::Tensor& in, const at::Tensor& indices = {});

// The first `keep` values of each row of a contiguous matrix, in order, and their int64 indices.
// It is stable, and puts NaN above every number.
std::pair<at::Tensor, at::Tensor> sorted(const at::Tensor& rows, bool descending, int64_t keep);

}  // namespace ocl
