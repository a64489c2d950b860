// Products with too few rows for tiles to pay, as in decoding.
#include "engines/matmul/gemm_problem.h"
#include "launch/pieces.h"

namespace ocl::gemm {
namespace {

constexpr int64_t kCpuItemsPerCore = 4, kGpuItemsPerCore = 1024;
constexpr int64_t kMostSplits = 64;  // which one work-item adds up in turn

void launch_on_cpu(Call& call, Variant& variant, int64_t rows, bool dots) {
  const Gemm& p = call.problem;
  if (dots) {
    int64_t columns = rows > 1 ? 2 : 4;
    int32_t tiles = call.cut(rows, columns, p.k.size);
    call.launch(variant.set("COLUMNS", columns), "gemm/few_rows_cpu.cl", "dot_rows", tiles);
    return;
  }
  constexpr int64_t kRun = 1024;
  int64_t wanted = variant.device.properties.cores * kCpuItemsPerCore;
  int64_t splits =
      std::min(ceil_div(wanted, call.cut(rows, kRun, p.k.size)), ceil_div(p.k.size, 64));
  int32_t tiles = call.cut(rows, kRun, round_up(ceil_div(p.k.size, splits), 4));
  call.with_splits([&] {
    call.launch(variant.set("RUN", kRun), "gemm/few_rows_cpu.cl", "add_rows_of_b", tiles);
  });
}

// The bits of all that decides where an operand's lines start: those along k, or else along its
// other axis.
int64_t line_starts(const Call& call, const at::Tensor& tensor, const GemmOperand& operand,
                    int64_t lines, const cl_int4& step) {
  return (element_address(tensor) + operand.base) | (lines > 1 ? step.s[0] : 0) |
         (call.product.batch.size > 1 ? operand.batch_stride : 0);
}

// Sets the widest piece if `bits` allow it, and otherwise single elements. The sizes between would
// be more programs to compile.
int64_t choose_piece(const Call& call, Variant& variant, int64_t bits) {
  at::ScalarType dtype = call.product.b.tensor.scalar_type();
  int64_t piece = bits % widest_piece(dtype) == 0 ? widest_piece(dtype) : 1;
  set_piece(variant, dtype, piece);
  return piece;
}

// Splits k if the teams would leave most of the device idle. `turn` is the depth that a team takes
// at a time, and a split has at least `fewest_turns`. Returns the tiles.
int32_t split_to_fill(Call& call, const Variant& variant, int64_t tiles, int64_t team, int64_t turn,
                      int64_t fewest_turns) {
  const Gemm& p = call.problem;
  int64_t splits = variant.device.properties.cores * kGpuItemsPerCore / (tiles * team);
  splits = std::clamp<int64_t>(std::min(splits, p.k.size / (turn * fewest_turns)), 1, kMostSplits);
  return call.cut(p.tile_m, p.tile_n, round_up(ceil_div(p.k.size, splits), turn));
}

void launch_dots(Call& call, Variant& variant, int64_t rows) {
  const Gemm& p = call.problem;
  int64_t piece =
      choose_piece(call, variant,
                   line_starts(call, call.product.a.tensor, p.a, p.m.size, p.a.outer[0]) |
                       line_starts(call, call.product.b.tensor, p.b, p.n.size, p.b.outer[0]) |
                       p.k.size | (p.a.depth[0].s[0] != 1));
  int64_t steps = piece > 1 ? 1 : rows > 1 ? 2 : 4, shares = ceil_div(p.k.size, piece * steps);
  variant.want_many_registers(rows > 1 && piece == 1);  // for an address of each element
  int32_t tiles = call.cut(rows, variant.lanes, p.k.size);
  int32_t team = std::min<int64_t>(variant.group(), power_of_two_from(shares));
  // Small teams spend less of their time on the totals. Eight wide pieces still fill a cache line.
  int64_t plenty = 2 * variant.device.properties.cores * kGpuItemsPerCore;
  while (int64_t{tiles} * team > plenty &&
         (team > 32 || (team > 8 && piece > 1 && shares < 4 * team)))
    team /= 2;
  tiles = split_to_fill(call, variant, tiles, team, team * piece * steps, 4);
  call.with_splits([&] {
    call.launch(variant.set("STEPS", steps), "gemm/few_rows_gpu.cl", "dot_rows",
                int64_t{tiles} * team, tiles, team);
  });
}

void launch_sums(Call& call, Variant& variant, int64_t rows) {
  constexpr int64_t kSteps = 4;
  const Gemm& p = call.problem;
  int64_t piece = choose_piece(
      call, variant,
      line_starts(call, call.product.b.tensor, p.b, p.k.size, p.b.depth[0]) | p.n.size);
  int64_t columns = std::max<int64_t>(piece, variant.lanes);
  int32_t across =
      std::min<int64_t>({64, variant.group(), power_of_two_from(ceil_div(p.n.size, columns))});
  // Narrower tiles fill the device with fewer splits, as long as they take whole cache lines.
  auto cut = [&] { return int64_t{call.cut(rows, across * columns, p.k.size)}; };
  int64_t wanted = variant.device.properties.cores * kGpuItemsPerCore;
  while (across > (piece > 1 ? 16 : 32) && cut() * variant.group() < wanted) across /= 2;
  int32_t slices =
      std::min<int64_t>(variant.group() / across, power_of_two_from(ceil_div(p.k.size, kSteps)));
  int32_t team = across * slices;
  int32_t tiles = split_to_fill(call, variant, cut(), team, slices * kSteps, 2);
  call.with_splits([&] {
    call.launch(variant.set("STEPS", kSteps), "gemm/few_rows_gpu.cl", "add_rows_of_b",
                int64_t{tiles} * team, tiles, team, across);
  });
}

}  // namespace

bool try_few_rows(Call& call) {
  const Gemm& p = call.problem;
  bool dots = p.b.depth[0].s[0] == 1;
  if (!call.is_plain() || !has_few_rows(p.m.size, p.n.size, p.k.size) ||
      !(dots || p.b.outer[0].s[0] == 1))
    return false;
  Variant variant = call.variant(1);
  // A team of the gpu schedule needs a member for each row.
  int64_t rows = p.m.size == 1 || (!variant.cpu_schedule && variant.device.group_size < 4) ? 1 : 4;
  variant.set("ROWS", rows);
  if (variant.cpu_schedule) {
    launch_on_cpu(call, variant, rows, dots);
    return true;
  }
  // This keeps the totals of 64-bit types within 16 KiB of local memory.
  if (c10::elementSize(variant.math) == 8) variant.limit_group(128);
  variant.fit([&] { dots ? launch_dots(call, variant, rows) : launch_sums(call, variant, rows); });
  return true;
}

}  // namespace ocl::gemm
