#include "engines/matmul/gemm_problem.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace ocl::gemm {
namespace {

using Dim = Product::Dim;
using Dims = Product::Dims;
using Step = Product::Step;

cl_int4 to_int4(const Step& step) {
  cl_int4 vector;
  std::ranges::copy(step, vector.s);
  return vector;
}

GemmAxis make_axis(const Dims& dims) {
  GemmAxis axis{.size = to_int32(elements(dims)), .rank = static_cast<int32_t>(dims.size())};
  for (size_t d = 0; d < dims.size(); ++d) axis.extent[d] = dims[d].size;
  return axis;
}

GemmOperand make_operand(const Product& product, const Product::Operand& given, const Dims& outer,
                         Step Dim::* step) {
  GemmOperand operand{};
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

}  // namespace

int64_t elements(const Dims& dims) {
  int64_t count = 1;
  for (const Dim& dim : dims) count *= dim.size;
  return count;
}

Call::Call(const Product& product)
    : product(product),
      problem{.m = make_axis(product.m),
              .n = make_axis(product.n),
              .k = make_axis(product.k),
              .a = make_operand(product, product.a, product.m, &Dim::a),
              .b = make_operand(product, product.b, product.n, &Dim::b),
              .out_base = product.out_origin,
              .out_batch_stride = product.batch.out,
              .addend_base = product.addend_origin,
              .addend_batch_stride = product.batch.addend} {
  for (auto [dims, steps] :
       {std::pair{&product.m, problem.result_m}, {&product.n, problem.result_n}}) {
    for (const Dim& dim : *dims) *steps++ = to_int4({dim.out, dim.addend});
  }
}

bool Call::is_plain() const {
  return std::max({problem.m.rank, problem.n.rank, problem.k.rank}) == 1 && !problem.a.bounded &&
         !problem.b.bounded;
}

std::string Call::kind() const {
  return std::string(is_plain() ? "matmul " : "convolution ")
      .append(c10::getDtypeNames(product.a.tensor.scalar_type()).first);
}

Variant Call::variant(int rank) const {
  at::ScalarType dtype = product.a.tensor.scalar_type();
  Variant variant = at::isFloat8Type(dtype) ? Variant::any(dtype) : Variant(dtype);
  variant.type("RESULT", product.out.scalar_type()).set("RANK", rank);
  const auto& [code, other, kept] = product.epilogue;
  if (!code.empty()) variant.set("EPILOGUE", code);
  variant.set("READS_OTHER", other.defined()).set("KEEPS", kept.defined());
  return variant;
}

int32_t Call::cut(int64_t tile_m, int64_t tile_n, int64_t split_k) {
  problem.tiles_m = ceil_div(problem.m.size, problem.tile_m = tile_m);
  problem.tiles_n = ceil_div(problem.n.size, problem.tile_n = tile_n);
  problem.splits = ceil_div(problem.k.size, problem.split_k = split_k);
  return to_int32(product.batch.size * problem.splits.size * problem.tiles_m.size *
                  problem.tiles_n.size);
}

void Call::race(Contest& contest, c10::function_ref<void(size_t plan, Call& into)> compute) const {
  const auto& [code, other, unused] = product.epilogue;
  if (contest.work == 0) {
    contest.shape.append({product.batch.size, static_cast<int64_t>(out.scalar_type()),
                          static_cast<int64_t>(std::hash<std::string_view>()(code) >> 40)});
    if (moments.defined()) contest.shape.push_back(moments.size(0));
    for (const Dims* dims : {&product.m, &product.n, &product.k}) {
      for (const Dim& dim : *dims) contest.shape.append({dim.size, dim.a[0], dim.b[0], dim.out});
    }
    // Few rows are bound by their loads. An epilogue's tensors would not follow a moved origin.
    double rows = std::max<double>(problem.m.size, kWorkPerLoad);
    if (!product.unmerged && (!product.out_origin || !other.defined()))
      contest.work = rows * product.batch.size * problem.n.size * problem.k.size;
  }
  auto results = [&] {
    at::DimVector sizes{product.batch.size}, strides{product.batch.out};
    for (const Dims* dims : {&product.m, &product.n}) {
      for (const Dim& dim : *dims) sizes.push_back(dim.size), strides.push_back(dim.out);
    }
    std::vector<at::Tensor> views;
    for (const at::Tensor& whole : {out, kept}) {
      if (!whole.defined()) continue;
      views.push_back(
          whole.as_strided(sizes, strides, whole.storage_offset() + product.out_origin));
    }
    if (moments.defined()) views.push_back(moments);
    return views;
  };
  contest.run(results, [&](size_t plan, at::TensorList others) {
    Call into = *this;
    if (!others.empty()) {
      into.out = others[0], into.problem.out_base = 0;
      if (kept.defined()) into.kept = others[1];
      if (moments.defined()) into.moments = others.back();
    }
    compute(plan, into);
  });
}

void Call::with_splits(c10::function_ref<void()> compute) {
  partials.reset();
  if (problem.splits.size == 1) return compute();
  Variant merge = variant(4);
  int64_t vectors = ceil_div(problem.n.size, merge.lanes);
  int32_t items = to_int32(product.batch.size * problem.m.size * vectors);
  partials =
      at::empty({problem.splits.size, items, merge.lanes}, product.out.options().dtype(merge.math));
  compute();
  if (product.unmerged) return void(*product.unmerged = partials);
  merge.work = kWorkPerLoad * partials.numel();
  launch(merge, "gemm/merge.cl", "gemm_merge", items, Extent(vectors), Extent(problem.m.size),
         items);
}

}  // namespace ocl::gemm
