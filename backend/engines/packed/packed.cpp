#include "engines/packed/packed.h"

#include <ATen/ops/mul.h>

#include <numeric>

#include "engines/elementwise/pointwise.h"
#include "engines/matmul/gemm.h"
#include "engines/reduce/reduce.h"
#include "engines/tuning/contest.h"
#include "launch/pieces.h"
#include "runtime/tuning.h"

namespace ocl {
namespace {

// Beyond this, unpacking the weight once costs less than decoding it for every four rows.
constexpr int64_t kMostRows = 32;
constexpr int64_t kUnpackedBytes = 16 << 20;
constexpr int64_t kGpuItemsPerCore = 2048;
constexpr int64_t kGpuColumns = 4, kCpuColumns = 8;  // that few rows are multiplied by at a time
constexpr uint32_t kLowHalves = 0x0f0f0f0f;          // see kernels/common/nibbles.cl

// In the order of PackedWeight::Format.
constexpr struct {
  const char* name;
  const char* files;       // those of a program, but for the last one's stem
  int64_t reach;           // no weight is more than so many times the largest scale
  int64_t scales_in_load;  // of a GPU's work-item, with int4's zeros
} kFormats[] = {{"int8", "packed/int8.cl packed/", 128, 1},
                {"int4", "packed/int4.cl packed/", 9, 2 * kGpuColumns},
                {"table", "packed/table.cl packed/", 1, 1},
                {"GPTQ", "packed/gptq_", 16, kGpuColumns}};

// An unpacked weight may be too large for float16 although the result is not. Its scales are then
// divided by a number, and the result is multiplied by it. For any other weight that number is 1.
class Headroom {
 public:
  Headroom(at::ScalarType dtype, const PackedWeight& weight) {
    constexpr double kLargestWeight = 60000;
    // A table's scale is its block's largest weight, which the model's dtype has held.
    if (dtype != at::kHalf || weight.format == PackedWeight::table) return;
    divisor_ = weight.scales.new_empty(at::DimVector(weight.scales.dim(), 1), at::kFloat);
    reduce({Reduction::max, "isfinite(x0) ? fabs(x0) : (vec)0", "larger(total * p, 1)"}, {divisor_},
           {weight.scales}, at::kFloat, kFormats[weight.format].reach / kLargestWeight);
    divisor_ = divisor_.squeeze();
  }

  at::Tensor shrunk(const at::Tensor& tensor, at::ScalarType dtype = at::kFloat) const {
    static constexpr Pointwise shrink{.inputs = "x divisor", .floating = "divided(x, divisor)"};
    if (!divisor_.defined() || !tensor.defined()) return tensor;
    at::Tensor result = tensor.new_empty(tensor.sizes(), dtype);
    map(shrink, {result}, {tensor, divisor_});
    return result;
  }

  // `out` is contiguous.
  void restore(const at::Tensor& out) const {
    if (!divisor_.defined()) return;
    Variant variant = Variant::scalar(out.scalar_type());
    int64_t items = variant.device.properties.cores * kGpuItemsPerCore;
    variant.launch("packed/restore.cl", "restore", items, out, divisor_, out.numel(), items);
  }

 private:
  at::Tensor divisor_;  // undefined for other dtypes
};

// Contiguous, and starting on a multiple of so many bytes.
at::Tensor dense(const at::Tensor& tensor, int64_t alignment = 1) {
  if (!tensor.defined()) return tensor;
  bool is_aligned = element_address(tensor) * tensor.itemsize() % alignment == 0;
  return is_aligned ? tensor.contiguous() : tensor.clone(at::MemoryFormat::Contiguous);
}

// Of a column's levels, those in one load of a GPU's work-item.
int64_t levels_in_piece(const PackedWeight& weight) {
  if (weight.format == PackedWeight::int4) return 8 * weight.levels.size(3);
  return weight.format == PackedWeight::int8 ? 16 : 32;
}

void make_dense(PackedWeight& weight) {
  weight.levels = dense(weight.levels, 16);
  if (weight.format == PackedWeight::table && weight.levels.nbytes() % 4) {
    at::Tensor words = weight.levels.new_zeros(round_up(weight.levels.numel(), 4));
    words.narrow(0, 0, weight.levels.numel()).copy_(weight.levels.view(-1));
    weight.levels = words;
  }
  int64_t together = kFormats[weight.format].scales_in_load;
  weight.scales = dense(weight.scales, together * weight.scales.itemsize());
  if (weight.groups.defined()) weight.groups = dense(weight.groups, 4 * weight.groups.itemsize());
  for (at::Tensor* part :
       {&weight.values, &weight.scale_levels, &weight.scale_values, &weight.zeros})
    *part = dense(*part);
}

Variant packed_variant(const PackedWeight& weight, at::ScalarType dtype) {
  Variant variant(dtype);
  variant.type("SCALES", weight.scales.scalar_type());
  if (weight.format == PackedWeight::gptq)
    return variant.type("INDEX", weight.groups.scalar_type());
  variant.set("COLUMNS", variant.cpu_schedule ? kCpuColumns : kGpuColumns);
  if (weight.format == PackedWeight::int4) variant.set("WORDS", weight.levels.size(3));
  if (weight.format == PackedWeight::table) variant.set("NESTED", weight.scale_levels.defined());
  return variant;
}

std::string files(const PackedWeight& weight, const char* stem) {
  return c10::str(kFormats[weight.format].files, stem, ".cl");
}

void launch(Variant& variant, const PackedWeight& weight, const char* stem, const char* name,
            int64_t items, const auto&... more) {
  if (weight.format == PackedWeight::gptq) {
    return variant.launch(files(weight, stem), name, to_int32(items), weight.levels, weight.zeros,
                          weight.scales, weight.groups, weight.scales.size(0),
                          to_int32(weight.depth / 8), to_int32(weight.width), Faults{}, more...);
  }
  at::Tensor bytes = weight.levels.itemsize() == 1 ? weight.levels : weight.levels.view(at::kByte);
  variant.launch(files(weight, stem), name, items, bytes, weight.scales, weight.values,
                 weight.scale_levels, weight.scale_values, weight.scale_mean,
                 to_int32(weight.width), to_int32(weight.depth),
                 std::countr_zero<uint64_t>(weight.block), more...);
}

// Fills `out`, a line of whole vectors of eight. The first column is a multiple of eight.
void unpack_from(const PackedWeight& weight, int64_t first_column, const at::Tensor& out) {
  Variant variant = packed_variant(weight, out.scalar_type());
  variant.lanes = 8;
  int64_t run = variant.cpu_schedule ? 2048 : 4;
  int32_t count = to_int32(out.numel() / 8);
  launch(variant.set("RUN", run), weight, "unpack", "unpack", ceil_div(count, run), out,
         to_int32(first_column), Extent(weight.depth / 8), count);
}

// So many columns from `first` on, as a [depth, count] matrix in `room`. An int8 weight's scales
// are wide, so that a weight is rounded only once.
at::Tensor unpack_columns(const PackedWeight& weight, int64_t first, int64_t count,
                          const at::Tensor& room) {
  if (weight.format == PackedWeight::gptq) {
    Variant variant = packed_variant(weight, room.scalar_type());
    int64_t run = variant.cpu_schedule ? 1024 : variant.lanes;
    Extent runs = ceil_div(count, run);
    launch(variant.set("RUN", run), weight, "unpack", "unpack", weight.depth / 8 * runs.size, room,
           to_int32(first), to_int32(count), runs);
    return room.as_strided({weight.depth, count}, {count, 1});
  }
  at::Tensor columns = room.as_strided({count, weight.depth}, {weight.depth, 1});
  if (weight.format == PackedWeight::int8) {
    at::mul_out(columns, weight.levels.narrow(0, first, count),
                weight.scales.narrow(0, first, count).unsqueeze(1));
  } else {
    unpack_from(weight, first, room.narrow(0, 0, round_up(columns.numel(), 8)));
  }
  return columns.t();
}

void many_rows(const at::Tensor& out, const at::Tensor& x, PackedWeight weight, at::Tensor bias) {
  Headroom headroom(x.scalar_type(), weight);
  weight.scales = headroom.shrunk(weight.scales), bias = headroom.shrunk(bias, x.scalar_type());
  // A block as large as x adds little to what the caller holds, and gives a GPU more tiles.
  int64_t bytes = std::min(std::max<int64_t>(kUnpackedBytes, x.nbytes()), workspace_cap());
  int64_t most = bytes / (weight.depth * x.itemsize()), unit = most >= 256 ? 256 : 8;
  most = std::max(most / unit, int64_t{1}) * unit;
  int64_t step = round_up(ceil_div(weight.width, ceil_div(weight.width, most)), unit);
  at::Tensor room = x.new_empty(round_up(std::min(step, weight.width) * weight.depth, 8));
  if (weight.format == PackedWeight::int8)
    weight.scales = weight.scales.to(math_type(x.scalar_type()));
  for (int64_t first = 0; first < weight.width; first += step) {
    int64_t count = std::min(step, weight.width - first);
    multiply(out.narrow(1, first, count), x, unpack_columns(weight, first, count, room),
             bias.defined() ? bias.narrow(0, first, count) : bias);
  }
  headroom.restore(out);
}

// For few rows: a limit on a GPU's work-group, the work-items that each of its cores should get,
// and the rows of a tile.
struct DecodingPlan {
  const char* name;
  int64_t group, items, rows;
};
constexpr DecodingPlan kDecodingPlans[] = {{"usual", 256, kGpuItemsPerCore, 4},
                                           {"small groups", 64, kGpuItemsPerCore, 4},
                                           {"more items", 256, 4 * kGpuItemsPerCore, 4},
                                           {"fewer items", 256, kGpuItemsPerCore / 4, 4},
                                           {"single rows", 256, kGpuItemsPerCore, 1}};

// A team of the gpu schedule needs a member for each row.
int64_t rows_of_tile(int64_t rows, const DecodingPlan& plan) {
  return rows == 1 || (!on_cpu_schedule() && current_device().group_size < 4) ? 1 : plan.rows;
}

int32_t team_of(const PackedWeight& weight, int64_t rows, int64_t group, const DecodingPlan& plan) {
  int64_t tile = rows_of_tile(rows, plan);
  int64_t tiles = ceil_div(rows, tile) * ceil_div(weight.width, kGpuColumns);
  int64_t team =
      std::min(group, power_of_two_from(std::max(weight.depth / levels_in_piece(weight), tile)));
  // Small teams spend less of their time on the totals.
  while (team > 32 && tiles * team > current_device().properties.cores * plan.items) team /= 2;
  return team;
}

// A matmul that reads the levels directly, for tiles of one or four rows.
class FewRows {
 public:
  FewRows(const at::Tensor& out, const at::Tensor& x, const PackedWeight& weight,
          const DecodingPlan& plan)
      : out_(out),
        x_(x),
        weight_(weight),
        plan_(plan),
        variant_(packed_variant(weight, x.scalar_type())) {
    variant_.limit_group(plan.group);
  }

  void run(const at::Tensor& bias) {
    variant_.set("ROWS", tile_);
    if (!variant_.cpu_schedule) {
      bool in_pairs = weight_.format == PackedWeight::int4;
      set_piece(variant_, x_.scalar_type(), in_pairs ? 2 : widest_piece(x_.scalar_type()));
    }
    if (weight_.format == PackedWeight::gptq) {
      TORCH_INTERNAL_ASSERT(!bias.defined());
      at::Tensor partials = variant_.cpu_schedule ? gptq_on_cpu() : gptq_on_gpu();
      if (partials.defined()) reduce({Reduction::sum}, {out_.unsqueeze(0)}, {partials}, at::kFloat);
      return;
    }
    int64_t span = std::gcd(std::min<int64_t>(weight_.block, PACKED_LINE), weight_.depth);
    variant_.set("SPAN", weight_.format == PackedWeight::int8 ? int64_t{PACKED_LINE} : span);
    variant_.cpu_schedule ? on_cpu(bias) : on_gpu(bias);
  }

 private:
  int32_t tiles_of(int64_t columns) const {
    return to_int32(row_tiles_.size * ceil_div(weight_.width, columns));
  }

  void on_cpu(const at::Tensor& bias) {
    variant_.lanes = 16;
    int32_t lines = ceil_div(weight_.depth, PACKED_LINE);
    at::Tensor arranged = x_.new_empty({rows_, lines * ARRANGED_LINE}, at::kFloat);
    variant_.launch(files(weight_, "cpu"), "arrange", rows_, arranged, x_, to_int32(weight_.depth),
                    lines);
    launch(variant_, weight_, "cpu", "few_rows", tiles_of(kCpuColumns), out_, arranged, x_, bias,
           rows_, row_tiles_, lines);
  }

  void on_gpu(const at::Tensor& bias) {
    int32_t tiles = tiles_of(kGpuColumns);
    variant_.work = 2.0 * out_.numel() * weight_.depth;
    variant_.fit([&] {
      int32_t team = team_of(weight_, rows_, variant_.group(), plan_);
      launch(variant_, weight_, "gpu", "few_rows", int64_t{tiles} * team, out_, x_, bias, rows_,
             row_tiles_, tiles, team, kLowHalves);
    });
  }

  // GPTQ's kernels split the depth. These return each split's result, unless they wrote the whole.
  at::Tensor gptq_on_cpu() {
    int64_t run = 4096 / tile_, words = weight_.depth / 8, tiles = tiles_of(run);
    int64_t wanted = 2 * variant_.device.properties.cores;
    int32_t per_split = std::max<int64_t>(ceil_div(words, ceil_div(wanted, tiles)), 8);
    Extent splits = ceil_div(words, per_split);
    at::Tensor partials = x_.new_empty({splits.size, rows_, weight_.width}, at::kFloat);
    launch(variant_.set("RUN", run), weight_, "cpu", "few_rows", tiles * splits.size, partials, x_,
           rows_, Extent(ceil_div(weight_.width, run)), per_split, splits);
    return partials;
  }

  at::Tensor gptq_on_gpu() {
    to_int32(weight_.scales.nbytes());
    // A single row leaves most GPUs registers for twice the loads.
    int64_t runs = rows_ == 1 && !variant_.device.properties.spills_sooner ? 2 : 1;
    at::Tensor partials;
    variant_.fit([&] {
      int64_t group = variant_.group(), across = std::min<int64_t>(16, group);
      int64_t columns = across * variant_.lanes;
      int64_t splits = ceil_div(weight_.depth / 8, group / across * runs * 4);
      partials =
          splits > 1 ? x_.new_empty({splits, rows_, weight_.width}, at::kFloat) : at::Tensor();
      launch(variant_.set("RUNS", runs).set("ACROSS", across), weight_, "gpu", "few_rows",
             splits * tiles_of(columns) * group, partials, out_, x_, rows_, row_tiles_,
             Extent(ceil_div(weight_.width, columns)), kLowHalves);
    });
    return partials;
  }

  const at::Tensor &out_, &x_;
  const PackedWeight& weight_;
  const DecodingPlan& plan_;
  Variant variant_;
  const int32_t rows_ = x_.size(0);
  const int64_t tile_ = rows_of_tile(rows_, plan_);
  const Extent row_tiles_ = ceil_div(rows_, tile_);
};

void few_rows(const at::Tensor& out, const at::Tensor& x, const PackedWeight& weight,
              const at::Tensor& bias) {
  bool on_cpu = on_cpu_schedule(), is_gptq = weight.format == PackedWeight::gptq;
  Contest contest{.key = c10::str("packed ", kFormats[weight.format].name, " ",
                                  c10::getDtypeNames(x.scalar_type()).first, " rows",
                                  size_class(x.size(0), {1, 4})),
                  .shape = {x.size(0), weight.width, weight.depth, weight.block},
                  .work = kWorkPerLoad * weight.width * weight.depth};
  std::vector<const DecodingPlan*> plans;
  for (const DecodingPlan& plan : kDecodingPlans) {
    bool is_same =
        plan.rows == 1 ? x.size(0) == 1 : on_cpu || (is_gptq && plan.items != kGpuItemsPerCore);
    if (is_same && !plans.empty()) continue;
    // Teams of one size add in the same order, unless one is a whole work-group. GPTQ's splits
    // follow both the tile and the work-group.
    int64_t group = std::min<int64_t>(plan.group, current_device().group_size), family = 0;
    if (is_gptq) {
      family = plans.size();
    } else if (!on_cpu) {
      int64_t team = team_of(weight, x.size(0), group, plan);
      family = (team * 8 + plan.rows) * 2 + (team == group);
    }
    plans.push_back(&plan), contest.plans.push_back({plan.name, family});
  }
  contest.run([&] { return std::vector{out}; },
              [&](size_t plan, at::TensorList others) {
                FewRows(result_or_other(out, others, 0), x, weight, *plans[plan]).run(bias);
              });
}

bool reads_directly(const at::Tensor& x, const PackedWeight& weight) {
  if (x.size(0) > kMostRows || x.numel() > INT32_MAX / 2) return false;
  if (weight.format == PackedWeight::gptq) return true;
  bool on_cpu = on_cpu_schedule(), in_pieces = weight.depth % levels_in_piece(weight) == 0;
  if (on_cpu && weight.depth < PACKED_LINE) return false;
  if (weight.format != PackedWeight::int8) return in_pieces;
  // These are unpacked whatever their strides and dtypes, with no copy of the whole weight.
  return weight.levels.is_contiguous() && element_address(weight.levels) % 16 == 0 &&
         (on_cpu || in_pieces) && x.scalar_type() != at::kDouble &&
         weight.scales.scalar_type() != at::kDouble;
}

}  // namespace

at::Tensor multiply_packed(const at::Tensor& x, PackedWeight weight, const at::Tensor& bias) {
  at::Tensor out = x.new_empty({x.size(0), weight.width});
  if (out.numel() == 0) return out;
  if (weight.depth == 0) return bias.defined() ? out.copy_(bias) : out.zero_();
  bool is_direct = reads_directly(x, weight);
  if (is_direct || weight.format != PackedWeight::int8) make_dense(weight);
  is_direct ? few_rows(out, dense(x, 16), weight, dense(bias)) : many_rows(out, x, weight, bias);
  return out;
}

at::Tensor unpack(PackedWeight weight, at::ScalarType dtype) {
  int64_t count = weight.width * weight.depth;
  at::Tensor out = weight.levels.new_empty(round_up(count, 8), dtype);
  make_dense(weight);
  unpack_from(weight, 0, out);
  return out.resize_(count);
}

}  // namespace ocl
