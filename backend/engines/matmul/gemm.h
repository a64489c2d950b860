// The product engine: matrix products, and convolutions as products over implicit matrices.
#pragma once

#include "launch/variant.h"

namespace ocl {

// out[m, n] = alpha * sum over k of a[m, k] * b[k, n] + beta * addend[m, n], for each of a batch.
struct Product {
  // An offset in elements, then a position in an image of up to three dimensions.
  using Step = std::array<int64_t, 4>;

  // What one step along a dimension moves in each tensor.
  struct Dim {
    int64_t size;
    Step a = {}, b = {};
    int64_t out = 0, addend = 0;
  };
  using Dims = c10::SmallVector<Dim, 4>;

  // Elements at a position outside [0, limit) count as zero.
  struct Operand {
    at::Tensor tensor;
    Step origin = {};
    Step limit = {0, 1, 1, 1};
  };

  // For a single product of floating matrices; see kernels/gemm/problem.cl. Both tensors are
  // optional. They have the dtype and strides of `out`, and its alignment up to four elements.
  struct Epilogue {
    std::string_view code;
    at::Tensor other, kept;
  };

  Operand a, b;
  at::Tensor out, addend;  // of one dtype; the addend is optional, and not read if beta is 0
  int64_t out_origin = 0, addend_origin = 0;
  Dims m, n, k;  // up to four each, the fastest first
  Dim batch = {1};
  at::Scalar alpha = 1, beta = 1;
  Epilogue epilogue;
  // For a caller that adds up the splits of k itself, to save a launch. If k is split, this becomes
  // their sums, [splits, m, n rounded up to 4], and `out` is not written.
  at::Tensor* unmerged = nullptr;
  at::Tensor moments;  // if any, gets those of `out`, as take_moments() would give them
  int planes = 0;  // if any, a float32 may become the sum of so many bfloat16, for the matrix units
};

// What torch.set_float32_matmul_precision and its relatives allow, as a Product's planes.
int matmul_planes();
int convolution_planes();

// Whether rows of this size are better lengthened to whole vectors than loaded element by element.
bool is_worth_padding(int64_t size, int64_t width);

// k must not be empty of elements, and `out` must not overlap a or b.
void multiply(Product product);

// Reads the memory of `out` as a dense matrix, and fills `moments`, which is [runs, 2, columns]
// with columns in sixteens; see kernels/gemm/moments.cl.
void take_moments(const at::Tensor& out, const at::Tensor& moments);

// For matrices or batches of them, of any strides.
Product product_of(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                   const at::Tensor& addend = {}, const at::Scalar& alpha = 1,
                   const at::Scalar& beta = 1);

inline void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                     const at::Tensor& addend = {}, const at::Scalar& alpha = 1,
                     const at::Scalar& beta = 1) {
  multiply(product_of(out, a, b, addend, alpha, beta));
}

}  // namespace ocl
