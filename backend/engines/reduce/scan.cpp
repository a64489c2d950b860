#include "engines/reduce/reduce.h"

#include "launch/rows.h"

namespace ocl {
namespace {

Variant make_variant(Scan kind, const at::Tensor& result, const at::Tensor& in) {
  constexpr const char* kKinds[] = {"KIND_SUM", "KIND_PRODUCT", "KIND_LOG_SUM_EXP", "KIND_MAX",
                                    "KIND_MIN"};
  Variant variant = Variant::any(in.scalar_type());
  variant.lanes = 1;
  variant.type("RESULT", result.scalar_type()).set(kKinds[static_cast<int>(kind)], 1);
  variant.set("TEAMS", !variant.cpu_schedule && in.size(2) == 1 && in.size(1) > 8);
  return variant;
}

// A long line is cut into runs. One launch totals them, a scan of the totals gives each run its
// start, and a last launch scans the runs.
void scan_runs(Scan kind, const at::Tensor& out, const at::Tensor& indices, const at::Tensor& in,
               const at::Tensor& given_indices) {
  int64_t outer = in.size(0), length = in.size(1), inner = in.size(2), lines = outer * inner;
  if (indices.defined()) to_int32(length);
  Variant variant = make_variant(kind, out, in);
  variant.fit([&] {
    int64_t units = variant.device.properties.cores, shortest = 1 << 14, wanted = units;
    int32_t team = 1;
    if (!variant.cpu_schedule) {
      if (inner == 1 && length > 8)
        team = std::min<int64_t>(variant.group(), power_of_two_from(ceil_div(length, 4)));
      shortest = team > 1 ? 16 * team : 64;
      wanted = ceil_div(1024 * units, team);
    }
    int64_t run = std::clamp<int64_t>(ceil_div(length, ceil_div(wanted, lines)), shortest, 1 << 18);
    run = round_up(std::min(run, length), 4 * team);
    int64_t runs = ceil_div(length, run);
    int32_t teams = to_int32(lines * runs);
    bool quads =
        inner == 1 && (outer == 1 || length % 4 == 0) && starts_aligned(in) && starts_aligned(out);
    at::Tensor totals, total_indices;
    auto launch = [&](Variant& which, bool only_totals) {
      which.launch("scan.cl", "scan", int64_t{teams} * team, only_totals ? totals : out,
                   only_totals ? total_indices : indices, in, given_indices, totals, total_indices,
                   length, run, Extent(inner), Extent(runs), teams, team, only_totals, quads);
    };
    if (runs > 1) {
      totals = in.new_empty({outer, runs, inner}, variant.math);
      if (indices.defined()) total_indices = indices.new_empty(totals.sizes());
      Variant totalling = make_variant(kind, totals, in);
      totalling.fix_group(variant.group());
      launch(totalling, true);
      scan_runs(kind, totals, total_indices, totals, total_indices);
    }
    launch(variant, false);
  });
}

}  // namespace

void scan(Scan kind, const at::Tensor& out, const at::Tensor& in, const at::Tensor& indices) {
  if (kind >= Scan::max && in.is_complex()) throw Unsupported(in.scalar_type());
  if (kind == Scan::log_sum_exp && !in.is_complex()) floating(in.scalar_type());
  scan_runs(kind, out, indices, in, {});
}

}  // namespace ocl
