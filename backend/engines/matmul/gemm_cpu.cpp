// Products under the cpu schedule: which size of block, and how far to split k.
#include "engines/matmul/gemm_problem.h"
#include "runtime/tuning.h"

namespace ocl::gemm {
namespace {

// See kernels/gemm/cpu.cl.
struct CpuBlocks {
  int64_t m, n, k;

  size_t local_elements() const { return 24 * k + n * k + m * n; }
};

// The best first.
constexpr CpuBlocks kCpuBlocks[] = {{264, 192, 256}, {132, 128, 256}, {264, 256, 128},
                                    {96, 64, 128},   {48, 48, 64},    {24, 16, 32}};

// The size of each of `pieces` equal pieces, in whole steps.
int64_t piece(int64_t size, int64_t pieces, int64_t step) {
  return round_up(ceil_div(size, pieces), step);
}

// Cuts further until the cores have even shares, or a share is too small to be worth it. Returns
// the tiles.
int64_t cut_evenly(Call& call, const CpuBlocks& blocks) {
  const Properties& properties = current_device().properties;
  const Gemm& p = call.problem;
  int64_t down = ceil_div(p.m.size, blocks.m), across = ceil_div(p.n.size, blocks.n), splits = 1,
          tiles;
  for (;;) {
    tiles =
        call.cut(piece(p.m.size, down, 6), piece(p.n.size, across, 16), piece(p.k.size, splits, 8));
    bool even = 10 * tiles >= 9 * round_up(tiles, properties.cores);
    if (even || int64_t{p.tile_m} * p.tile_n * p.split_k < (1 << 19)) break;
    ++(p.split_k > 8 * std::max(p.tile_m, p.tile_n) ? splits : p.tile_m > p.tile_n ? down : across);
  }
  return tiles;
}

void launch_blocks(Call& call, const CpuBlocks& blocks) {
  Variant variant = call.variant(4);
  variant.set("BLOCK_M", blocks.m).set("BLOCK_N", blocks.n).set("BLOCK_K", blocks.k);
  variant.set("LONGEST_BLOCK", std::max({blocks.m, blocks.n, blocks.k}));

  int64_t tiles = cut_evenly(call, blocks);
  call.with_splits(
      [&] { call.launch(variant, "gemm/cpu.cl", "gemm", tiles, Local{blocks.local_elements()}); });
}

}  // namespace

void multiply_on_cpu(Call& call) {
  const Device& device = current_device();
  size_t size = c10::elementSize(math_type(call.product.a.tensor.scalar_type()));
  std::vector<CpuBlocks> fitting;
  Contest contest{.key = call.kind()};
  for (const CpuBlocks& blocks : kCpuBlocks) {
    if (blocks.local_elements() * size > device.properties.local_memory_size) continue;
    fitting.push_back(blocks);
    // A sum is rounded anew at the end of each block and each split.
    cut_evenly(call, blocks);
    int64_t family =
        int64_t{call.problem.split_k} << 16 | std::min<int64_t>(blocks.k, call.problem.split_k);
    contest.plans.push_back(
        {size_name({blocks.m, blocks.n, blocks.k}), family, fitting.size() <= 4});
  }
  if (fitting.empty()) throw Unsupported("needs more local memory than " + device.label + " has");
  call.race(contest, [&](size_t plan, Call& into) { launch_blocks(into, fitting[plan]); });
}

}  // namespace ocl::gemm
