#include "engines/gemm.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "engines/gemm_tiles.h"

namespace ocl {
namespace {

using Dim = Product::Dim;
using Dims = Product::Dims;
using Step = Product::Step;

// Kernels index one member of the batch with 32 bits.
constexpr int64_t kWidestSpan = int64_t{1} << 30;

// These three are as in kernels/gemm/problem.cl.
struct Axis {
  Extent extent[4];
  int32_t size = 1, rank = 0, unused[2] = {};
};

struct Operand {
  cl_int4 outer[4], depth[4], origin, limit;
  int64_t base, batch_stride;
  int32_t lowest, highest, along_depth, bounded;
};

struct Problem {
  Axis m, n, k;
  Operand a, b;
  cl_int4 result_m[4], result_n[4];
  int64_t out_base, out_batch_stride, addend_base, addend_batch_stride;
  Extent tiles_m, tiles_n, splits;
  int32_t tile_m, tile_n, split_k;
};

cl_int4 to_int4(const Step& step) {
  cl_int4 vector;
  std::ranges::copy(step, vector.s);
  return vector;
}

Step scaled(Step step, int64_t factor) {
  for (int64_t& part : step) part *= factor;
  return step;
}

int64_t elements(const Dims& dims) {
  int64_t count = 1;
  for (const Dim& dim : dims) count *= dim.size;
  return count;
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
  std::swap(product.a, product.b);
  std::swap(product.m, product.n);
  std::swap(product.batch.a, product.batch.b);
  for (Dims* dims : {&product.m, &product.n, &product.k}) {
    for (Dim& dim : *dims) std::swap(dim.a, dim.b);
  }
}

Axis make_axis(const Dims& dims) {
  Axis axis{.size = narrow(elements(dims)), .rank = static_cast<int32_t>(dims.size())};
  for (size_t d = 0; d < dims.size(); ++d) axis.extent[d] = dims[d].size;
  return axis;
}

Operand make_operand(const Product& product, const Product::Operand& given, const Dims& outer,
                     Step Dim::* step) {
  Operand operand{};
  auto moves_in_image = [](const Step& s) { return s[1] || s[2] || s[3]; };
  operand.bounded = moves_in_image(given.origin);
  for (auto [dims, steps] : {std::pair{&outer, operand.outer}, {&product.k, operand.depth}}) {
    for (const Dim& dim : *dims) {
      *steps++ = to_int4(dim.*step);
      operand.bounded |= moves_in_image(dim.*step);
    }
  }
  operand.origin = to_int4({0, given.origin[1], given.origin[2], given.origin[3]});
  operand.limit = to_int4(given.limit);
  operand.base = given.origin[0];
  operand.batch_stride = (product.batch.*step)[0];
  // From the first element of the tensor to the last that the last of the batch can reach.
  int64_t last = -(product.batch.size - 1) * operand.batch_stride;
  for (int64_t d = 0; d < given.tensor.dim(); ++d) {
    last += (given.tensor.size(d) - 1) * given.tensor.stride(d);
  }
  operand.lowest = std::clamp(-operand.base, -kWidestSpan, kWidestSpan);
  operand.highest = std::clamp(last - operand.base, -kWidestSpan, kWidestSpan);
  // The side with the closest elements; where both are contiguous, the one with longer runs.
  auto closeness = [&](const Dim& dim) {
    return std::pair<uint64_t, int64_t>(std::abs((dim.*step)[0]) - 1, -dim.size);
  };
  operand.along_depth = closeness(product.k[0]) < closeness(outer[0]);
  return operand;
}

// The gpu schedule loads four elements at once where they are always neighbours in memory.
void set_style(Variant& variant, std::string name, const Operand& operand, const Dims& outer,
               const Dims& depth, Step Dim::* step) {
  const Dims& dims = operand.along_depth ? depth : outer;
  bool fours = dims[0].*step == Step{1} && (dims.size() == 1 || dims[0].size % 4 == 0);
  variant.set(name + "_WIDTH", fours ? 4 : 1).set(name + "_ALONG_DEPTH", operand.along_depth);
  variant.set(name + "_BOUNDED", operand.bounded);
}

void launch(const Product& product) {
  Problem problem{.m = make_axis(product.m),
                  .n = make_axis(product.n),
                  .k = make_axis(product.k),
                  .a = make_operand(product, product.a, product.m, &Dim::a),
                  .b = make_operand(product, product.b, product.n, &Dim::b),
                  .out_base = product.out_origin,
                  .out_batch_stride = product.batch.out,
                  .addend_base = product.addend_origin,
                  .addend_batch_stride = product.batch.addend};
  for (auto [dims, steps] :
       {std::pair{&product.m, problem.result_m}, {&product.n, problem.result_n}}) {
    for (const Dim& dim : *dims) *steps++ = to_int4({dim.out, dim.addend});
  }
  auto make_variant = [&](int rank) {
    return Variant(product.a.tensor.scalar_type())
        .type("RESULT", product.out.scalar_type())
        .set("RANK", rank);
  };
  bool plain = std::max({problem.m.rank, problem.n.rank, problem.k.rank}) == 1;
  Variant variant = make_variant(plain && !on_cpu_schedule() ? 1 : 4);
  GemmShape shape{product.batch.size, problem.m.size, problem.n.size, problem.k.size};
  GemmTiles tiles = variant.cpu_schedule ? cpu_tiles(variant, shape) : gpu_tiles(variant, shape);
  if (!variant.cpu_schedule) {
    set_style(variant, "A", problem.a, product.m, product.k, &Dim::a);
    set_style(variant, "B", problem.b, product.n, product.k, &Dim::b);
  }
  problem.tiles_m = ceil_div(shape.m, problem.tile_m = tiles.m);
  problem.tiles_n = ceil_div(shape.n, problem.tile_n = tiles.n);
  problem.splits = ceil_div(shape.k, problem.split_k = tiles.k);

  int64_t slices = shape.batch * problem.splits.size, vectors = ceil_div(shape.n, variant.lanes);
  at::Tensor partials;
  if (problem.splits.size > 1) {
    partials = at::empty({slices, shape.m, vectors * variant.lanes},
                         product.out.options().dtype(variant.math));
  }
  auto run = [&](Variant& kernel, const char* file, const char* name, int64_t items, auto... more) {
    kernel.launch(file, name, items, problem, product.a.tensor, product.b.tensor, product.out,
                  product.addend, partials, product.alpha,
                  product.addend.defined() ? product.beta : 0, more...);
  };
  int64_t groups = narrow(slices * problem.tiles_m.size * problem.tiles_n.size);
  if (variant.cpu_schedule) {
    run(variant, "gemm/cpu.cl", "gemm", groups, Local{tiles.local_elements});
  } else {
    run(variant, "gemm/gpu.cl", "gemm", groups * variant.group);
  }
  if (partials.defined()) {
    Variant merge = make_variant(4);
    int32_t items = narrow(shape.batch * shape.m * vectors);
    run(merge, "gemm/merge.cl", "gemm_merge", items, Extent(vectors), Extent(shape.m), items);
  }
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
  if (total < kWidestSpan) return launch(product);
  int64_t whole = widest->size, half = whole / 2;
  widest->size = half;
  Product first = product;
  launch_in_pieces(first);
  widest->size = whole - half;
  for (int i = 0; i < 4; ++i) {
    product.a.origin[i] += half * widest->a[i];
    product.b.origin[i] += half * widest->b[i];
  }
  product.out_origin += half * widest->out;
  product.addend_origin += half * widest->addend;
  if (widest >= product.k.begin() && widest < product.k.end()) {
    product.addend = product.out;
    product.addend_origin = product.out_origin;
    product.batch.addend = product.batch.out;
    product.beta = 1;
    for (Dims* dims : {&product.m, &product.n}) {
      for (Dim& dim : *dims) dim.addend = dim.out;
    }
  }
  launch_in_pieces(product);
}

}  // namespace

void multiply(Product product) {
  if (product.batch.size * elements(product.m) * elements(product.n) == 0) return;
  drop_idle_bounds(product, product.a, &Dim::a);
  drop_idle_bounds(product, product.b, &Dim::b);
  for (Dims* dims : {&product.m, &product.n, &product.k}) simplify(*dims);
  // Kernels store along n.
  if (static_cast<uint64_t>(product.m[0].out - 1) < static_cast<uint64_t>(product.n[0].out - 1)) {
    swap_sides(product);
  }
  launch_in_pieces(product);
}

void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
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
  multiply(std::move(product));
}

}  // namespace ocl
