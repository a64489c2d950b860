#include "engines/reduce/channel_norm.h"

#include <ATen/ops/empty.h>

#include "launch/rows.h"

namespace ocl {
namespace {

constexpr int64_t kTurn = 4;         // vectors, as in the kernel
constexpr int64_t kMostTurns = 512;  // whose rounding errors add up
constexpr int64_t kItemsPerCore = 1024;

// Whether its elements fill their memory in the order of these dimensions, the closest first.
bool lies_in_order(const at::Tensor& tensor, bool channels_last) {
  int64_t stride = 1;
  auto follows = [&](int64_t d) {
    return tensor.size(d) == 1 ||
           tensor.stride(d) == std::exchange(stride, stride * tensor.size(d));
  };
  bool holds = !channels_last || follows(1);
  for (int64_t d = tensor.dim() - 1; d >= 0; --d) holds &= (channels_last && d == 1) || follows(d);
  return holds;
}

bool has_layout(const Normalization& norm, bool channels_last) {
  return std::ranges::all_of(std::array{&norm.x, &norm.dy, &norm.out}, [&](const at::Tensor* each) {
    return !each->defined() ||
           (each->dtype() == norm.x.dtype() && lies_in_order(*each, channels_last));
  });
}

bool has_plain_parameters(const Normalization& norm) {
  return std::ranges::all_of(
      std::array{&norm.weight, &norm.bias, &norm.means, &norm.rstds, &norm.firsts, &norm.seconds},
      [&](const at::Tensor* each) {
        return !each->defined() || (each->dtype() == norm.means.dtype() && each->is_contiguous());
      });
}

ChannelNorm make_plan(const Variant& variant, const Normalization& norm, bool across) {
  int64_t channels = norm.x.size(1), images = norm.groups ? norm.x.size(0) : 1;
  int64_t pixels = norm.x.numel() / norm.x.size(0) / channels;
  int64_t samples = norm.x.numel() / images / channels, lanes = variant.lanes;
  int64_t groups = norm.groups ? norm.groups : channels, width = channels / groups;
  int64_t vectors = across ? samples : samples / lanes,
          teams = across ? channels / lanes : channels;
  // Across, enough teams lie side by side to use whole lines of memory.
  int64_t beside = across ? std::min(lanes > 1 ? 16 : kWave, power_of_two_from(teams)) : 1;
  int64_t team = std::min(std::max<int64_t>(variant.group() / beside, 1),
                          power_of_two_from(ceil_div(vectors, 2 * kTurn)));
  int64_t blocks = ceil_div(teams, variant.group() / team);
  int64_t parts =
      kItemsPerCore * variant.device.properties.cores / (images * blocks * variant.group());
  // Each team merges every part of its group, which must stay small beside its own work.
  parts = std::min<int64_t>({parts, vectors / (2 * kTurn * team),
                             static_cast<int64_t>(std::sqrt(samples / (4.0 * width)))});
  parts = std::max(parts, ceil_div(vectors, kMostTurns * kTurn * team));
  int64_t vectors_per_part = ceil_div(vectors, parts);
  parts = ceil_div(vectors, vectors_per_part);
  return {.row = across ? vectors : pixels / lanes,
          .blocks = blocks,
          .parts = parts,
          .group = width,
          .step = uint(across ? channels : lanes),
          .row_stride = uint(channels * pixels),
          .channel_stride = uint(across ? 1 : pixels),
          .image_stride = uint(channels * samples),
          .field_stride = uint(images * parts * channels),
          .images = uint(images),
          .channels = uint(channels),
          .groups = uint(groups),
          .count = uint(samples * width),
          .vectors = uint(vectors),
          .vectors_per_part = uint(vectors_per_part),
          .team = uint(team),
          .measures = true,
          .applies = parts * width * images == 1};
}

}  // namespace

bool try_channel_norm(const Normalization& norm) {
  const at::Tensor& x = norm.x;
  if (on_cpu_schedule() || math_type(x.scalar_type()) != at::kFloat || x.dim() < 2 ||
      x.numel() == 0 || x.numel() > INT32_MAX / 4 || !has_plain_parameters(norm)) {
    return false;
  }
  bool across = x.size(1) > 1 && has_layout(norm, /*channels_last=*/true);
  if (!across && !has_layout(norm, /*channels_last=*/false)) return false;

  Variant variant(x.scalar_type());
  int64_t run = across ? x.size(1) : x.numel() / x.size(0) / x.size(1);
  if (run % 4 || !std::ranges::all_of(std::array{x, norm.dy, norm.out}, starts_aligned))
    variant.lanes = 1;
  bool backward = norm.dy.defined();
  int64_t fields = backward ? 2 : 3;
  variant.type("PARAMETER", norm.means.scalar_type());
  variant.set("ACROSS", across).set("BACKWARD", backward).want_many_registers(true);
  describe_kind(variant, backward ? kNormSums : Reduction{Reduction::moments});
  variant.fit([&] {
    ChannelNorm plan = make_plan(variant, norm, across);
    at::Tensor partials;
    if (!plan.applies)
      partials = at::empty({fields, plan.field_stride}, x.options().dtype(variant.math));
    auto launch = [&] {
      int64_t groups = int64_t{plan.images} * plan.blocks.size * plan.parts.size;
      variant.work = kWorkPerLoad * x.numel();
      variant.launch("channel_norm.cl", "channel_norm", groups * variant.group(), plan, x, norm.dy,
                     norm.weight, norm.bias, plan.applies ? norm.out : at::Tensor(), norm.means,
                     norm.rstds, norm.firsts, norm.seconds, partials, norm.eps, norm.momentum);
    };
    launch();
    if (plan.applies) return;
    plan.measures = false, plan.applies = true;
    launch();
  });
  return true;
}

}  // namespace ocl
