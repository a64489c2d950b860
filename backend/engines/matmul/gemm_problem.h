// A Product as its kernels take it, and the kernels for products of special shapes.
#pragma once

#include "engines/matmul/gemm.h"
#include "engines/tuning/contest.h"

namespace ocl::gemm {

// Kernels index one member of the batch with 32 bits.
constexpr int64_t kWidestSpan = int64_t{1} << 30;

int64_t elements(const Product::Dims& dims);

// One product on its way to a kernel.
class Call {
 public:
  explicit Call(const Product& product);

  // Whether each axis has a single dimension, and no image.
  bool is_plain() const;

  // What its tuning key starts with.
  std::string kind() const;

  Variant variant(int rank) const;

  // Cuts the product into tiles, and returns how many.
  int32_t cut(int64_t tile_m, int64_t tile_n, int64_t split_k);

  // The launch's work is that of the whole product, unless the caller has set it.
  template <class... Arguments>
  void launch(Variant& kernel, const char* file, const char* name, int64_t items,
              const Arguments&... arguments) const {
    if (!kernel.work)
      kernel.work = 1.0 * product.batch.size * problem.m.size * problem.n.size * problem.k.size;
    kernel.launch(file, name, items, problem, product.a.tensor, product.b.tensor, out,
                  product.addend, product.epilogue.other, kept, partials, product.alpha,
                  product.addend.defined() ? product.beta : 0, arguments...);
  }

  // Calls `compute`, with room for partial sums if k is split, and then merges those.
  void with_splits(c10::function_ref<void()> compute);

  // Completes the contest's shape and work, and runs it. `compute` gets a copy of this call.
  void race(Contest& contest, c10::function_ref<void(size_t plan, Call& into)> compute) const;

  const Product& product;
  Gemm problem;
  at::Tensor out = product.out, kept = product.epilogue.kept, partials;
  at::Tensor moments;  // the product's, once a kernel that sees to them has the call
};

inline bool has_few_rows(int64_t m, int64_t n, int64_t k) { return m <= 8 && m < n && k >= 32; }

// Each returns false, having done nothing, for a product that is not its kind.
bool try_small(Call& call);
bool try_few_rows(Call& call);
bool try_depthwise(Call& call);

// These take any product, in tiles.
void multiply_on_cpu(Call& call);
void multiply_on_gpu(Call& call);

}  // namespace ocl::gemm
