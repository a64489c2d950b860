// The gpu schedule's depthwise convolution.
#include "engines/convolution/convolve.h"

#include <algorithm>

#include "engines/reduce/reduce.h"
#include "launch/rows.h"
#include "launch/tiling.h"

namespace ocl::depthwise {
namespace {

// A filter's height is compiled in, up to this.
constexpr int64_t kTallestFilter = 8;
// The weights and biases that a work-group keeps in local memory.
constexpr int64_t kFilterRoom = 1024;
// It leaves 32-bit positions room for the padding.
constexpr int64_t kLargest = 1 << 30;

bool are_planes(const Convolution& conv) {
  return conv.x.is_contiguous() && conv.y.is_contiguous();
}

bool suits(const Convolution& conv) {
  const auto& [x, w, y, stride, padding, dilation, groups, copies] = conv;
  if (on_cpu_schedule() || x.dim() != 4 || groups == 1 || w.size(0) != groups || w.size(1) != 1 ||
      !x.is_floating_point() || w.size(2) > kTallestFilter ||
      w.size(3) >= kFilterRoom / kTallestFilter || std::max(x.numel(), y.numel()) > kLargest) {
    return false;
  }
  for (int d = 0; d < 2; ++d) {
    if (std::max({stride[d], padding[d], dilation[d]}) > 1 << 16) return false;
  }
  constexpr auto last = at::MemoryFormat::ChannelsLast;
  return are_planes(conv) || (x.is_contiguous(last) && y.is_contiguous(last));
}

// One pass of a filter over `in`. The gradient of x is a pass of the flipped filter over y, whose
// pixels are spread out by the stride.
class Pass {
 public:
  Pass(const Convolution& conv, bool to_x)
      : in_(to_x ? conv.y : conv.x),
        out_(to_x ? conv.x : conv.y),
        w_(conv.w),
        variant_(in_.scalar_type()),
        is_spread_(to_x && std::ranges::max(conv.stride) > 1) {
    for (int d = 0; d < 2; ++d) {
      filter_.in[d] = in_.size(d + 2), filter_.out[d] = out_.size(d + 2);
      filter_.stride[d] = to_x ? 1 : conv.stride[d];
      filter_.spread[d] = to_x ? conv.stride[d] : 1;
      filter_.dilation[d] = conv.dilation[d];
      filter_.padding[d] = to_x ? window(d) - 1 - conv.padding[d] : conv.padding[d];
    }
    filter_.channels = w_.size(0), filter_.columns = w_.size(3), filter_.flipped = to_x;
    height_ = filter_.out[0], filter_.pitch = filter_.out[1];
    variant_.work = 1.0 * out_.numel() * taps();
  }

  bool filter_planes(const at::Tensor& bias) {
    choose_plane_strips();
    std::optional<Tiling> tiling;
    variant_.fit([&] {
      tiling = cut(in_.size(0) * in_.size(1), rows_ > 1 ? variant_.group() : 2048,
                   kFilterRoom / (taps() + 1));
      if (!tiling) return;
      variant_.set("FILTER_ROOM", kFilterRoom)
          .launch("depthwise/planes.cl", "filter_planes", tile_count(*tiling) * variant_.group(),
                  filter_, *tiling, in_, w_.contiguous(), bias.defined() ? bias.contiguous() : bias,
                  out_);
    });
    return tiling.has_value();
  }

  bool sum_planes() {
    choose_plane_strips();
    std::optional<Tiling> tiling;
    variant_.fit([&] {
      tiling = cut(in_.size(0), stage_room(variant_) / 2 / rows_, in_.size(0));
      if (!tiling) return;
      at::Tensor partials =
          in_.new_empty({tile_count(*tiling), w_.size(0), w_.size(2), w_.size(3)}, variant_.math);
      Box outputs = box_of(tiling->results.size[0] * rows_, tiling->results.size[1]);
      variant_.launch("depthwise/planes.cl", "plane_taps",
                      to_int32(tile_count(*tiling) * w_.size(0)) * int64_t{variant_.group()},
                      filter_, *tiling, outputs, in_, out_, partials);
      merge(partials);
    });
    return tiling.has_value();
  }

  // Spread pixels would be loaded several times over, so the product engine takes those.
  bool filter_channels(const at::Tensor& given_bias) {
    if (is_spread_) return false;
    at::Tensor weights = w_.movedim(0, -1).contiguous();
    at::Tensor bias = given_bias.defined() ? given_bias.contiguous() : given_bias;
    Strips strips = vector_strips({in_, out_, weights, bias});
    variant_.launch("depthwise/channels.cl", "filter_channels",
                    int64_t{strips.count} * filter_.channels.size, filter_, strips, in_, weights,
                    bias, out_);
    return true;
  }

  bool sum_channels() {
    Strips strips = vector_strips({in_, out_});
    int64_t items = int64_t{filter_.channels.size} * w_.size(3);
    int64_t wanted = ceil_div(1024 * variant_.device.properties.cores, items);
    // Short slices leave too many partial sums, and long ones round too much.
    int32_t per_slice =
        std::clamp<int64_t>(ceil_div(strips.count, wanted), 32 / rows_, 512 / rows_);
    int64_t slices = ceil_div(strips.count, per_slice);
    at::Tensor partials =
        in_.new_empty({slices, w_.size(2), w_.size(3), w_.size(0)}, variant_.math);
    variant_.launch("depthwise/channels.cl", "channel_taps", to_int32(slices * items), filter_,
                    strips, per_slice, in_, out_, partials);
    merge(partials.movedim(-1, 1));
    return true;
  }

 private:
  int64_t taps() const { return w_.size(2) * w_.size(3); }
  int64_t window(int d) const { return (w_.size(d + 2) - 1) * filter_.dilation[d] + 1; }

  void choose_strips(int64_t rows) {
    bool shares_rows = filter_.dilation[0] == 1 && filter_.stride[0] <= 2 && height_ > 1;
    rows_ = shares_rows ? rows : 1;
    variant_.set("ROWS", rows_).set("STEP", shares_rows ? filter_.stride[0] : 1);
    variant_.set("TAPS", w_.size(2));
  }

  // A signal is folded into rows, so that a strip's outputs share their weights as in an image.
  void choose_plane_strips() {
    bool folds = height_ == 1 && w_.size(2) == 1 && filter_.padding[0] == 0 && filter_.pitch >= 64;
    if (folds) {
      height_ = 8 * ceil_div(filter_.out[1], 8 * 64);
      filter_.pitch = ceil_div(filter_.out[1], height_);
      filter_.stride[0] = filter_.dilation[0] = 1;
    }
    variant_.set("FOLDED", folds);
    choose_strips(filter_.stride[0] == 1 ? 8 : 4);
  }

  std::optional<Tiling> cut(int64_t planes, int64_t most_strips, int64_t most_planes) {
    if (w_.size(3) > variant_.group()) return std::nullopt;
    variant_.lanes = 8;
    variant_.set("ROOM", stage_room(variant_)).set("SPREAD", is_spread_);
    TileLimits limits{most_strips, stage_room(variant_), most_planes, 16 / rows_};
    return cut_into_tiles(planes, ceil_div(height_, rows_), filter_.pitch, limits,
                          [&](int d, int64_t count) {
                            return (count * (d ? 1 : rows_) - 1) * filter_.stride[d] + window(d);
                          });
  }

  Strips vector_strips(at::TensorList tensors) {
    if (w_.size(0) % 4 || !std::ranges::all_of(tensors, starts_aligned)) variant_.lanes = 1;
    variant_.want_many_registers(variant_.lanes > 1);
    filter_.channels = w_.size(0) / variant_.lanes;
    choose_strips(filter_.stride[0] == 1 ? 4 : 2);
    int64_t rows = ceil_div(filter_.out[0], rows_);
    return {filter_.out[1], rows, to_int32(in_.size(0) * rows * filter_.out[1])};
  }

  // Adds up [parts, channels, height, width].
  void merge(const at::Tensor& partials) const {
    reduce({Reduction::sum}, {w_.transpose(0, 1)}, {partials}, variant_.math);
  }

  const at::Tensor &in_, &out_, &w_;
  Variant variant_;
  const bool is_spread_;
  DepthwiseFilter filter_;
  int64_t height_, rows_ = 1;  // of the output, and of a strip
};

bool try_filter(const Convolution& conv, const at::Tensor& bias, bool to_x) {
  if (!suits(conv)) return false;
  Pass pass(conv, to_x);
  return are_planes(conv) ? pass.filter_planes(bias) : pass.filter_channels(bias);
}

}  // namespace

bool try_y(const Convolution& conv, const at::Tensor& bias) {
  return try_filter(conv, bias, false);
}

bool try_x(const Convolution& conv, const at::Tensor& bias) { return try_filter(conv, bias, true); }

bool try_w(const Convolution& conv) {
  if (!suits(conv)) return false;
  Pass pass(conv, false);
  return are_planes(conv) ? pass.sum_planes() : pass.sum_channels();
}

}  // namespace ocl::depthwise
