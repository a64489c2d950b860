// Products with too few rows for tiles to pay, as in decoding.
#include <span>

#include "engines/matmul/gemm_problem.h"
#include "launch/pieces.h"

namespace ocl::gemm {
namespace {

constexpr int64_t kCpuItemsPerCore = 4;
// For less of b, the launch is most of the time. Such products share the programs that they can.
constexpr int64_t kLargeWeight = 1 << 18;
constexpr int64_t kMostSplits = 64;  // which one work-item adds up in turn

// The cpu schedule's plans scale a tile's columns. The gpu schedule's have a limit on the
// work-group, and the work-items that they aim to give each core.
struct FewRowsPlan {
  const char* name;
  double columns;
  int64_t group, items;
};
constexpr FewRowsPlan kFewRowsOnCpu[] = {{"usual", 1}, {"more columns", 2}, {"fewer columns", 0.5}};
constexpr FewRowsPlan kFewRowsOnGpu[] = {{"usual", 1, 256, 1024},
                                         {"small groups", 1, 64, 1024},
                                         {"more items", 1, 256, 4096},
                                         {"fewer items", 1, 256, 256}};

void launch_on_cpu(Call& call, Variant& variant, int64_t rows, bool dots, double scale) {
  const Gemm& p = call.problem;
  if (dots) {
    int64_t columns = (rows > 1 ? 2 : 4) * scale;
    int32_t tiles = call.cut(rows, columns, p.k.size);
    call.launch(variant.set("COLUMNS", columns), "gemm/few_rows_cpu.cl", "dot_rows", tiles);
    return;
  }
  int64_t run = 1024 * scale;
  int64_t wanted = variant.device.properties.cores * kCpuItemsPerCore;
  int64_t splits =
      std::min(ceil_div(wanted, call.cut(rows, run, p.k.size)), ceil_div(p.k.size, 64));
  int32_t tiles = call.cut(rows, run, round_up(ceil_div(p.k.size, splits), 4));
  call.with_splits([&] {
    call.launch(variant.set("RUN", run), "gemm/few_rows_cpu.cl", "add_rows_of_b", tiles);
  });
}

// The bits of all that decides where an operand's lines start: those along k, or else along its
// other axis.
int64_t line_starts(const Call& call, const at::Tensor& tensor, const GemmOperand& operand,
                    int64_t lines, const cl_int4& step) {
  return (element_address(tensor) + operand.base) | (lines > 1 ? step.s[0] : 0) |
         (call.product.batch.size > 1 ? operand.batch_stride : 0);
}

// The widest piece if `bits` allow it, and otherwise single elements. The sizes between would be
// more programs to compile.
int64_t piece_for(const Call& call, int64_t bits) {
  int64_t widest = widest_piece(call.product.b.tensor.scalar_type());
  return bits % widest == 0 ? widest : 1;
}

// Splits k if the teams would leave most of the device idle. `turn` is the depth that a team takes
// at a time, and a split has at least `fewest_turns`. Returns the tiles.
int32_t split_to_fill(Call& call, const Variant& variant, int64_t tiles, int64_t team, int64_t turn,
                      int64_t fewest_turns, int64_t items) {
  const Gemm& p = call.problem;
  int64_t splits = variant.device.properties.cores * items / (tiles * team);
  splits = std::clamp<int64_t>(std::min(splits, p.k.size / (turn * fewest_turns)), 1, kMostSplits);
  return call.cut(p.tile_m, p.tile_n, round_up(ceil_div(p.k.size, splits), turn));
}

// How a team shares the dot products of a tile of four columns.
struct Dots {
  Dots(const Call& call, int64_t rows, int64_t group, int64_t items) {
    const Gemm& p = call.problem;
    piece =
        piece_for(call, line_starts(call, call.product.a.tensor, p.a, p.m.size, p.a.outer[0]) |
                            line_starts(call, call.product.b.tensor, p.b, p.n.size, p.b.outer[0]) |
                            p.k.size | (p.a.depth[0].s[0] != 1));
    steps = piece > 1 ? 1 : rows > 1 ? 2 : 4;
    int64_t shares = ceil_div(p.k.size, piece * steps);
    int64_t tiles = call.product.batch.size * ceil_div(p.m.size, rows) * ceil_div(p.n.size, 4);
    team = std::min(group, power_of_two_from(shares));
    // Small teams spend less of their time on the totals. Eight wide pieces still fill a cache
    // line.
    int64_t plenty = 2 * current_device().properties.cores * items;
    while (tiles * team > plenty && (team > 32 || (team > 8 && piece > 1 && shares < 4 * team)))
      team /= 2;
  }

  int64_t piece, steps;
  int32_t team;
};

void launch_dots(Call& call, Variant& variant, int64_t rows, int64_t items) {
  Dots dots(call, rows, variant.group(), items);
  int64_t piece = dots.piece, steps = dots.steps;
  int32_t team = dots.team, tiles = call.cut(rows, variant.lanes, call.problem.k.size);
  set_piece(variant, call.product.b.tensor.scalar_type(), piece);
  variant.want_many_registers(rows > 1 && piece == 1);  // for an address of each element
  tiles = split_to_fill(call, variant, tiles, team, team * piece * steps, 4, items);
  call.with_splits([&] {
    call.launch(variant.set("STEPS", steps), "gemm/few_rows_gpu.cl", "dot_rows",
                int64_t{tiles} * team, tiles, team);
  });
}

void launch_sums(Call& call, Variant& variant, int64_t rows, int64_t items) {
  constexpr int64_t kSteps = 4;
  const Gemm& p = call.problem;
  int64_t piece = piece_for(
      call, line_starts(call, call.product.b.tensor, p.b, p.k.size, p.b.depth[0]) | p.n.size);
  set_piece(variant, call.product.b.tensor.scalar_type(), piece);
  int64_t columns = std::max<int64_t>(piece, variant.lanes);
  int32_t across =
      std::min<int64_t>({64, variant.group(), power_of_two_from(ceil_div(p.n.size, columns))});
  // Narrower tiles fill the device with fewer splits, as long as they take whole cache lines.
  auto cut = [&] { return int64_t{call.cut(rows, across * columns, p.k.size)}; };
  int64_t wanted = variant.device.properties.cores * items;
  while (across > (piece > 1 ? 16 : 32) && cut() * variant.group() < wanted) across /= 2;
  int32_t slices =
      std::min<int64_t>(variant.group() / across, power_of_two_from(ceil_div(p.k.size, kSteps)));
  int32_t team = across * slices;
  int32_t tiles = split_to_fill(call, variant, cut(), team, slices * kSteps, 2, items);
  call.with_splits([&] {
    call.launch(variant.set("STEPS", kSteps), "gemm/few_rows_gpu.cl", "add_rows_of_b",
                int64_t{tiles} * team, tiles, team, across);
  });
}

int64_t rows_of_tile(const Gemm& p) {
  if (on_cpu_schedule()) return p.m.size == 1 ? 1 : 4;
  // A team needs a member for each row.
  bool is_large = int64_t{p.n.size} * p.k.size >= kLargeWeight;
  return (p.m.size == 1 && is_large) || current_device().group_size < 4 ? 1 : 4;
}

// Teams of one size add in the same order, unless one is a whole work-group.
int64_t family_of(const Call& call, bool dots, const FewRowsPlan& plan) {
  if (!dots) return plan.columns * 2 + plan.group + 512 * plan.items;
  if (on_cpu_schedule()) return 0;
  int64_t group = std::min<int64_t>(plan.group, current_device().group_size);
  int64_t team = Dots(call, rows_of_tile(call.problem), group, plan.items).team;
  return (plan.items * 512 + team) * 2 + (team == group);
}

void launch_plan(Call& call, bool dots, const FewRowsPlan& plan) {
  Variant variant = call.variant(1);
  int64_t rows = rows_of_tile(call.problem);
  variant.set("ROWS", rows);
  if (variant.cpu_schedule) return launch_on_cpu(call, variant, rows, dots, plan.columns);
  // This keeps the totals of 64-bit types within 16 KiB of local memory.
  variant.limit_group(
      std::min<int64_t>(plan.group, c10::elementSize(variant.math) == 8 ? 128 : 256));
  variant.fit([&] { (dots ? launch_dots : launch_sums)(call, variant, rows, plan.items); });
}

}  // namespace

bool try_few_rows(Call& call) {
  const Gemm& p = call.problem;
  bool dots = p.b.depth[0].s[0] == 1, on_cpu = on_cpu_schedule();
  if (!call.is_plain() || !has_few_rows(p.m.size, p.n.size, p.k.size) ||
      !(dots || p.b.outer[0].s[0] == 1))
    return false;
  using Plans = std::span<const FewRowsPlan>;
  Plans plans = on_cpu ? Plans(kFewRowsOnCpu) : Plans(kFewRowsOnGpu);
  Contest contest{.key = call.kind() + (dots ? " few rows along k" : " few rows along n")};
  contest.note(call.product.b.tensor);
  for (const FewRowsPlan& plan : plans)
    contest.plans.push_back({plan.name, family_of(call, dots, plan)});
  call.race(contest, [&](size_t plan, Call& into) { launch_plan(into, dots, plans[plan]); });
  return true;
}

}  // namespace ocl::gemm
