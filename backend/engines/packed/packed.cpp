#include "engines/packed/packed.h"

#include <ATen/ops/mul.h>

#include <numeric>

#include "engines/elementwise/pointwise.h"
#include "engines/matmul/gemm.h"
#include "engines/reduce/reduce.h"
#include "launch/pieces.h"

namespace ocl {
namespace {

// Beyond this, unpacking the weight once costs less than decoding it for every four rows.
constexpr int64_t kMostRows = 32;
constexpr int64_t kUnpackedBytes = 16 << 20;
constexpr int64_t kGpuItemsPerCore = 2048;
// As in the kernels.
constexpr int64_t kGpuColumns = 4, kCpuColumns = 8, kLine = 128, kArrangedLine = kLine + 16;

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
  bool has_pairs = weight.format == PackedWeight::int4;
  weight.scales = dense(weight.scales, has_pairs ? 2 * kGpuColumns * weight.scales.itemsize() : 1);
  for (at::Tensor* part : {&weight.values, &weight.scale_levels, &weight.scale_values})
    *part = dense(*part);
}

Variant packed_variant(const PackedWeight& weight, at::ScalarType dtype) {
  Variant variant(dtype);
  variant.type("SCALES", weight.scales.scalar_type());
  if (weight.format == PackedWeight::int4) variant.set("WORDS", weight.levels.size(3));
  if (weight.format == PackedWeight::table) variant.set("NESTED", weight.scale_levels.defined());
  return variant;
}

std::string files(const PackedWeight& weight, const char* stem) {
  constexpr const char* kFormats[] = {"int8", "int4", "table"};
  return c10::str("packed/", kFormats[weight.format], ".cl packed/", stem, ".cl");
}

void launch(Variant& variant, const PackedWeight& weight, const char* stem, const char* name,
            int64_t items, const auto&... more) {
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

void many_rows(const at::Tensor& out, const at::Tensor& x, PackedWeight weight, at::Tensor bias) {
  // A table's scale is its block's largest weight, which the model's dtype has held.
  bool is_table = weight.format == PackedWeight::table;
  Headroom headroom(is_table ? at::kFloat : x.scalar_type(), weight.scales,
                    weight.format == PackedWeight::int8 ? 128 : 9);
  weight.scales = headroom.shrunk(weight.scales), bias = headroom.shrunk(bias, x.scalar_type());
  // A block as large as x adds little to what the caller holds, and gives a GPU more tiles.
  int64_t bytes = std::min(std::max<int64_t>(kUnpackedBytes, x.nbytes()), workspace_cap());
  int64_t most = bytes / (weight.depth * x.itemsize()), unit = most >= 256 ? 256 : 8;
  most = std::max(most / unit, int64_t{1}) * unit;
  int64_t step = round_up(ceil_div(weight.width, ceil_div(weight.width, most)), unit);
  at::Tensor room = x.new_empty(round_up(std::min(step, weight.width) * weight.depth, 8));
  at::Tensor factors;  // wide, so that a weight is rounded only once
  if (weight.format == PackedWeight::int8)
    factors = weight.scales.to(math_type(x.scalar_type())).unsqueeze(1);
  for (int64_t first = 0; first < weight.width; first += step) {
    int64_t count = std::min(step, weight.width - first);
    at::Tensor block = room.as_strided({count, weight.depth}, {weight.depth, 1});
    if (weight.format == PackedWeight::int8) {
      at::mul_out(block, weight.levels.narrow(0, first, count), factors.narrow(0, first, count));
    } else {
      unpack_from(weight, first, room.narrow(0, 0, round_up(block.numel(), 8)));
    }
    multiply(out.narrow(1, first, count), x, block.t(),
             bias.defined() ? bias.narrow(0, first, count) : bias);
  }
  headroom.restore(out);
}

void few_rows(const at::Tensor& out, const at::Tensor& x, const PackedWeight& weight,
              const at::Tensor& bias) {
  Variant variant = packed_variant(weight, x.scalar_type());
  bool is_int8 = weight.format == PackedWeight::int8;
  variant.set("SPAN", is_int8 ? kLine : std::gcd(std::min(weight.block, kLine), weight.depth));
  // A team of the gpu schedule needs a member for each row.
  int32_t rows = x.size(0);
  int64_t tile = rows == 1 || (!variant.cpu_schedule && variant.device.group_size < 4) ? 1 : 4;
  Extent row_tiles = ceil_div(rows, tile);
  int64_t columns = variant.cpu_schedule ? kCpuColumns : kGpuColumns;
  int32_t tiles = to_int32(row_tiles.size * ceil_div(weight.width, columns));
  if (variant.cpu_schedule) {
    variant.lanes = 16;
    int32_t lines = ceil_div(weight.depth, kLine);
    at::Tensor arranged = x.new_empty({rows, lines * kArrangedLine}, at::kFloat);
    variant.launch(files(weight, "cpu"), "arrange", rows, arranged, x, to_int32(weight.depth),
                   lines);
    launch(variant.set("ROWS", tile), weight, "cpu", "few_rows", tiles, out, arranged, x, bias,
           rows, row_tiles, lines);
    return;
  }
  bool in_pairs = weight.format == PackedWeight::int4;
  set_piece(variant, x.scalar_type(), in_pairs ? 2 : widest_piece(x.scalar_type()));
  variant.set("ROWS", tile).work = 2.0 * out.numel() * weight.depth;
  variant.fit([&] {
    int64_t pieces = std::max(weight.depth / levels_in_piece(weight), tile);
    int32_t team = std::min<int64_t>(variant.group(), power_of_two_from(pieces));
    // Small teams spend less of their time on the totals.
    int64_t plenty = variant.device.properties.cores * kGpuItemsPerCore;
    while (team > 32 && int64_t{tiles} * team > plenty) team /= 2;
    launch(variant, weight, "gpu", "few_rows", int64_t{tiles} * team, out, x, bias, rows, row_tiles,
           tiles, team, uint32_t{0x0f0f0f0f});
  });
}

bool reads_directly(const at::Tensor& x, const PackedWeight& weight) {
  bool on_cpu = on_cpu_schedule(), in_pieces = weight.depth % levels_in_piece(weight) == 0;
  if (x.size(0) > kMostRows || x.numel() > INT32_MAX / 2) return false;
  if (on_cpu && weight.depth < kLine) return false;
  if (weight.format != PackedWeight::int8) return in_pieces;
  // These are unpacked whatever their strides and dtypes, with no copy of the whole weight.
  return weight.levels.is_contiguous() && element_address(weight.levels) % 16 == 0 &&
         (on_cpu || in_pieces) && x.scalar_type() != at::kDouble &&
         weight.scales.scalar_type() != at::kDouble;
}

}  // namespace

Headroom::Headroom(at::ScalarType dtype, const at::Tensor& scales, double reach) {
  constexpr double kLargestWeight = 60000;
  if (dtype != at::kHalf) return;
  divisor_ = scales.new_empty(at::DimVector(scales.dim(), 1), at::kFloat);
  reduce({Reduction::max, "isfinite(x0) ? fabs(x0) : (vec)0", "larger(total * p, 1)"}, {divisor_},
         {scales}, at::kFloat, reach / kLargestWeight);
  divisor_ = divisor_.squeeze();
}

at::Tensor Headroom::shrunk(const at::Tensor& tensor, at::ScalarType dtype) const {
  static constexpr Pointwise shrink{.inputs = "x divisor", .floating = "divided(x, divisor)"};
  if (!divisor_.defined() || !tensor.defined()) return tensor;
  at::Tensor result = tensor.new_empty(tensor.sizes(), dtype);
  map(shrink, {result}, {tensor, divisor_});
  return result;
}

void Headroom::restore(const at::Tensor& product) const {
  if (!divisor_.defined()) return;
  Variant variant = Variant::scalar(product.scalar_type());
  int64_t items = variant.cpu_schedule ? 1 : variant.device.properties.cores * kGpuItemsPerCore;
  variant.launch("packed/restore.cl", "restore", items, product, divisor_, product.numel(), items);
}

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
