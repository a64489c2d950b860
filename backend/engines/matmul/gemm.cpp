#include "engines/matmul/gemm.h"

#include <ATen/Context.h>

#include <algorithm>

#include "engines/matmul/gemm_problem.h"

namespace ocl {
namespace {

using Dim = Product::Dim;
using Dims = Product::Dims;
using Step = Product::Step;
using gemm::elements;

Step scaled(Step step, int64_t factor) {
  for (int64_t& part : step) part *= factor;
  return step;
}

// Forgets the image dimensions that no element ever leaves.
void drop_idle_bounds(Product& product, Product::Operand& operand, Step Dim::* step) {
  for (int i = 1; i < 4; ++i) {
    int64_t lowest = operand.origin[i], highest = lowest;
    for (Dims* dims : {&product.m, &product.n, &product.k}) {
      for (Dim& dim : *dims)
        ((dim.*step)[i] < 0 ? lowest : highest) += (dim.size - 1) * (dim.*step)[i];
    }
    if (lowest < 0 || highest >= operand.limit[i]) continue;
    operand.origin[i] = 0;
    operand.limit[i] = 1;
    for (Dims* dims : {&product.m, &product.n, &product.k}) {
      for (Dim& dim : *dims) (dim.*step)[i] = 0;
    }
  }
}

// Merges dimensions that continue each other.
void simplify(Dims& dims) {
  Dims merged;
  for (const Dim& dim : dims) {
    if (dim.size == 1) continue;
    Dim* last = merged.empty() ? nullptr : &merged.back();
    if (last && dim.a == scaled(last->a, last->size) && dim.b == scaled(last->b, last->size) &&
        dim.out == last->out * last->size && dim.addend == last->addend * last->size) {
      last->size *= dim.size;
    } else {
      merged.push_back(dim);
    }
  }
  dims = merged.empty() ? Dims{{1}} : merged;
}

// Computes the transpose, which is the same memory.
void swap_sides(Product& product) {
  product.unmerged = nullptr;
  std::swap(product.a, product.b);
  std::swap(product.m, product.n);
  std::swap(product.batch.a, product.batch.b);
  for (Dims* dims : {&product.m, &product.n, &product.k}) {
    for (Dim& dim : *dims) std::swap(dim.a, dim.b);
  }
}

void launch(const Product& product) {
  gemm::Call call(product);
  if (!gemm::try_small(call) && !gemm::try_few_rows(call) && !gemm::try_depthwise(call)) {
    if (!on_cpu_schedule()) return gemm::multiply_on_gpu(call);
    gemm::multiply_on_cpu(call);
  }
  take_moments(product.out, product.moments);
}

// Kernels store along n, unless that would leave a thin product with its long side as the rows.
bool is_better_swapped(const Product& product) {
  int64_t m = elements(product.m), n = elements(product.n), k = elements(product.k);
  if (m == 1 || gemm::has_few_rows(m, n, k)) return false;
  if (gemm::has_few_rows(n, m, k) && product.m.size() == 1 && product.k.size() == 1) return true;
  return static_cast<uint64_t>(product.m[0].out - 1) < static_cast<uint64_t>(product.n[0].out - 1);
}

// Halves the widest dimension until every offset fits a kernel's indices.
void launch_in_pieces(Product& product) {
  Dim* widest = nullptr;
  int64_t total = 0, widest_span = 0;
  for (Dims* dims : {&product.m, &product.n, &product.k}) {
    for (Dim& dim : *dims) {
      int64_t span = (dim.size - 1) * std::max({std::abs(dim.a[0]), std::abs(dim.b[0]), dim.out,
                                                dim.addend, int64_t{1}});
      total += span;
      if (span > widest_span) widest = &dim, widest_span = span;
    }
  }
  if (total < gemm::kWidestSpan) return launch(product);
  product.unmerged = nullptr;
  at::Tensor moments = std::exchange(product.moments, {});
  int64_t whole = widest->size, half = whole / 2;
  widest->size = half;
  bool splits_k = widest >= product.k.begin() && widest < product.k.end();
  Product first = product;
  if (splits_k) first.epilogue = {};
  launch_in_pieces(first);
  widest->size = whole - half;
  for (int i = 0; i < 4; ++i) {
    product.a.origin[i] += half * widest->a[i];
    product.b.origin[i] += half * widest->b[i];
  }
  product.out_origin += half * widest->out;
  product.addend_origin += half * widest->addend;
  if (splits_k) {
    product.addend = product.out;
    product.addend_origin = product.out_origin;
    product.batch.addend = product.batch.out;
    product.beta = 1;
    for (Dims* dims : {&product.m, &product.n}) {
      for (Dim& dim : *dims) dim.addend = dim.out;
    }
  }
  launch_in_pieces(product);
  take_moments(product.out, moments);
}

}  // namespace

// CUDA's switch allows 10 bits of the fraction, and "medium" sets the CPU's to bfloat16's 7 as
// well.
int matmul_planes() {
  auto precision = [](at::Float32Backend backend) {
    return at::globalContext().float32Precision(backend, at::Float32Op::MATMUL);
  };
  if (precision(at::Float32Backend::CUDA) != at::Float32Precision::TF32) return 0;
  return precision(at::Float32Backend::MKLDNN) == at::Float32Precision::BF16 ? 1 : 2;
}

// cuDNN's switch is on by default, so it is not enough.
int convolution_planes() {
  auto allowed =
      at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::CONV);
  return matmul_planes() && allowed == at::Float32Precision::TF32 ? 2 : 0;
}

void multiply(Product product) {
  if (product.batch.size * elements(product.m) * elements(product.n) == 0) return;
  drop_idle_bounds(product, product.a, &Dim::a);
  drop_idle_bounds(product, product.b, &Dim::b);
  for (Dims* dims : {&product.m, &product.n, &product.k}) simplify(*dims);
  if (is_better_swapped(product)) swap_sides(product);
  launch_in_pieces(product);
}

void take_moments(const at::Tensor& out, const at::Tensor& moments) {
  if (!moments.defined()) return;
  Variant variant(out.scalar_type());
  variant.type("RESULT", out.scalar_type()).work = kWorkPerLoad * out.numel();
  int64_t vectors = moments.size(2) / variant.lanes;
  int32_t items = to_int32(moments.size(0) * vectors);
  variant.launch("gemm/moments.cl", "take_moments", items, out, moments, Extent(vectors), items);
}

Product product_of(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                   const at::Tensor& addend, const at::Scalar& alpha, const at::Scalar& beta) {
  at::Tensor added = addend.defined() ? addend.expand(out.sizes()) : addend;
  auto added_stride = [&](int64_t dim) { return added.defined() ? added.stride(dim) : 0; };
  Product product{.a = {a}, .b = {b}, .out = out, .addend = added, .alpha = alpha, .beta = beta};
  product.m = {{.size = out.size(-2),
                .a = {a.stride(-2)},
                .out = out.stride(-2),
                .addend = added_stride(-2)}};
  product.n = {{.size = out.size(-1),
                .b = {b.stride(-1)},
                .out = out.stride(-1),
                .addend = added_stride(-1)}};
  product.k = {{.size = a.size(-1), .a = {a.stride(-1)}, .b = {b.stride(-2)}}};
  if (out.dim() == 3) {
    product.batch = {out.size(0), {a.stride(0)}, {b.stride(0)}, out.stride(0), added_stride(0)};
  }
  return product;
}

}  // namespace ocl
