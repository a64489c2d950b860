// Products with a weight in GPTQ's 4-bit format.
#include <ATen/ops/arange.h>

#include "engines/matmul/gemm.h"
#include "engines/packed/packed.h"
#include "engines/reduce/reduce.h"
#include "generated/packed.h"
#include "launch/pieces.h"
#include "ops/checks.h"

namespace ocl::ops {
namespace {

// Beyond this, unpacking the weight once costs less than unpacking it for every four rows.
constexpr int64_t kMostRowsUnpacking = 32;

at::Tensor gptq_output(Tensor x, Tensor packed, Tensor zeros, Tensor scales, Tensor groups) {
  const char* op = "gptq_matmul";
  check_floating(op, "x", x), check_floating(op, "scales", scales), check_index(op, groups);
  TORCH_CHECK(packed.scalar_type() == at::kInt && zeros.scalar_type() == at::kInt, op,
              ": expected qweight and qzeros in int32, but got ", packed.scalar_type(), " and ",
              zeros.scalar_type());
  check_rank(op, "qweight", packed, 2), check_rank(op, "qzeros", zeros, 2);
  c10::SymInt depth = packed.sym_size(0) * 8, width = zeros.sym_size(1) * 8;
  check_shape(op, "qweight", packed, {packed.sym_size(0), width});
  check_shape(op, "scales", scales, {zeros.sym_size(0), width});
  check_shape(op, "g_idx", groups, {depth});
  c10::SymDimVector sizes(x.sym_sizes().begin(), x.sym_sizes().end());
  sizes.resize(std::max<size_t>(sizes.size(), 1));
  sizes.back() = depth;
  check_shape(op, "x", x, sizes);
  sizes.back() = width;
  return x.new_empty_symint(sizes);
}

at::Tensor gptq_on_cpu(Tensor out, Tensor x, Tensor packed, Tensor zeros, Tensor scales,
                       Tensor groups) {
  check_range(groups, 0, scales.size(0));
  at::Tensor shifts = at::arange(0, 32, 4, packed.options());
  at::Tensor levels =
      packed.unsqueeze(1).bitwise_right_shift(shifts.unsqueeze(1)).bitwise_and_(15).flatten(0, 1);
  at::Tensor zero =
      zeros.unsqueeze(2).bitwise_right_shift(shifts).bitwise_and_(15).add_(1).flatten(1);
  at::Tensor weight =
      scales.to(at::kFloat).index_select(0, groups).mul_(levels.sub_(zero.index_select(0, groups)));
  return out.copy_(x.to(at::kFloat).matmul(weight));
}

// Contiguous, and under the gpu schedule aligned for loads of up to four elements or 16 bytes.
at::Tensor dense(Tensor tensor) {
  int64_t widest = std::max<int64_t>(4, widest_piece(tensor.scalar_type()));
  bool aligned = on_cpu_schedule() || element_address(tensor) % widest == 0;
  return aligned ? tensor.contiguous() : tensor.clone(at::MemoryFormat::Contiguous);
}

struct Weight {
  at::Tensor packed, zeros, scales, groups;
  int32_t words = to_int32(packed.size(0)), width = to_int32(packed.size(1));

  Variant variant(Tensor x) const {
    return Variant(x.scalar_type())
        .type("SCALES", scales.scalar_type())
        .type("INDEX", groups.scalar_type());
  }

  void launch(Variant& variant, const char* file, const char* name, int64_t items,
              const auto&... more) const {
    variant.launch(file, name, to_int32(items), packed, zeros, scales, groups, scales.size(0),
                   words, width, more...);
  }
};

at::Tensor unpacked(const Weight& weight, Tensor x) {
  Variant variant = weight.variant(x);
  int64_t run = variant.cpu_schedule ? 1024 : variant.lanes;
  Extent runs = ceil_div(weight.width, run);
  int32_t items = to_int32(int64_t{weight.words} * runs.size);
  at::Tensor matrix = new_tensor({x.size(1), weight.width}, x.scalar_type());
  weight.launch(variant.set("RUN", run), "llm/gptq.cl", "gptq_unpack", items, runs, items, Faults{},
                matrix);
  return matrix;
}

void add_splits(Tensor out, Tensor partials) {
  reduce({Reduction::sum}, {out.unsqueeze(0)}, {partials}, at::kFloat);
}

void few_rows_on_cpu(Tensor out, Tensor x, const Weight& weight) {
  Variant variant = weight.variant(x);
  int64_t rows = x.size(0), tile = rows == 1 ? 1 : 4, run = 4096 / tile;
  Extent runs = ceil_div(weight.width, run);
  int64_t wanted = 2 * variant.device.properties.cores, tiles = ceil_div(rows, tile) * runs.size;
  int32_t per_split = std::max<int64_t>(ceil_div(weight.words, ceil_div(wanted, tiles)), 8);
  Extent splits = ceil_div(weight.words, per_split);
  at::Tensor partials = new_tensor({splits.size, rows, weight.width}, at::kFloat);
  int32_t items = to_int32(tiles * splits.size);
  weight.launch(variant.set("RUN", run).set("ROWS", tile), "llm/gptq.cl", "gptq_rows", items, runs,
                items, Faults{}, partials, x, to_int32(rows), per_split, splits);
  add_splits(out, partials);
}

void few_rows_on_gpu(Tensor out, Tensor x, const Weight& weight) {
  Variant variant = weight.variant(x);
  to_int32(weight.scales.nbytes());
  // A single row leaves most GPUs registers for twice the loads.
  bool is_tight = variant.device.properties.spills_deep_loads;
  int64_t rows = x.size(0), tile = rows == 1 ? 1 : 4, runs = rows == 1 && !is_tight ? 2 : 1;
  at::Tensor partials;
  variant.fit([&] {
    int64_t across = std::min(16, variant.group());
    variant.set("ROWS", tile).set("RUNS", runs).set("ACROSS", across);
    set_piece(variant, x.scalar_type(), widest_piece(x.scalar_type()));
    Extent row_tiles = ceil_div(rows, tile);
    Extent column_tiles = ceil_div(weight.width, across * variant.lanes);
    int64_t splits = ceil_div(weight.words, variant.group() / across * runs * 4);
    partials = splits > 1 ? new_tensor({splits, rows, weight.width}, at::kFloat) : at::Tensor();
    weight.launch(variant, "llm/gptq_gpu.cl", "gptq_rows",
                  splits * row_tiles.size * column_tiles.size * variant.group(), Faults{}, partials,
                  out, x, to_int32(rows), row_tiles, column_tiles, uint32_t{0x0f0f0f0f});
  });
  if (partials.defined()) add_splits(out, partials);
}

}  // namespace

at::Tensor gptq_matmul(Tensor x, Tensor packed, Tensor zeros, Tensor scales, Tensor groups) {
  at::Tensor out = gptq_output(x, packed, zeros, scales, groups);
  if (x.is_meta()) return out;
  if (x.is_cpu()) return gptq_on_cpu(out, x, packed, zeros, scales, groups);
  if (out.numel() == 0 || x.numel() == 0) return out.zero_();
  // The kernels read group 0 in place of a bad one.
  if (scales.size(0) == 0) check_range(groups, 0, 0);
  Weight weight{dense(packed), zeros.contiguous(), dense(scales), dense(groups)};
  at::Tensor rows = dense(x.reshape({-1, x.size(-1)})), result = out.view({-1, weight.width});
  if (rows.size(0) > kMostRowsUnpacking) {
    Headroom headroom(x.scalar_type(), weight.scales, /*reach=*/16);
    weight.scales = headroom.shrunk(weight.scales);
    multiply(result, rows, unpacked(weight, rows));
    headroom.restore(result);
  } else if (on_cpu_schedule()) {
    few_rows_on_cpu(result, rows, weight);
  } else {
    few_rows_on_gpu(result, rows, weight);
  }
  return out;
}

}  // namespace ocl::ops
