// Pooling over images, in either memory format.
#include "generated/pooling.h"

#include <ATen/native/AdaptivePooling.h>

#include <numeric>

#include "engines/reduce/reduce.h"
#include "launch/rows.h"
#include "launch/tiling.h"
#include "ops/pooling_volumes.h"

namespace ocl::ops {
namespace {

constexpr int64_t kLargeWindow = 64;  // pixels

// Whether the positions along a dimension are small enough for a Reach.
bool fits_reach(const Pooling& p, int d) {
  int64_t step = p.adaptive ? p.in[d] : p.stride[d];
  return (p.out[d] + 2.0) * step + 1.0 * p.window[d] * std::max(p.dilation[d], 1) + p.in[d] <
         1 << 30;
}

// The most sources that so many neighbouring results draw on.
int64_t sources_for(const Reach& r, int64_t count) {
  return std::min<int64_t>(r.sources,
                           ceil_div((count - 1) * r.step + r.end - r.begin, r.divisor.size));
}

// The pixels of each window or, backward, the windows that hold each pixel.
Reach reach_of(const Pooling& p, int d, bool backward) {
  int32_t sources = backward ? p.out[d] : p.in[d], results = backward ? p.in[d] : p.out[d];
  int32_t window = (p.window[d] - 1) * std::max(p.dilation[d], 1) + 1;
  int32_t common = std::gcd(sources, results), stride = p.stride[d], padding = p.padding[d];
  Reach reach = p.adaptive
                    ? Reach{sources / common, 0, (sources + results) / common - 1, results / common}
                : backward ? Reach{1, padding + stride - window, padding + stride, stride}
                           : Reach{stride, -padding, window - padding, 1};
  reach.sources = sources, reach.results = results;
  reach.most = sources_for(reach, 1);
  return reach;
}

class Pooler {
 public:
  // With no window, the windows adapt to the sizes.
  Pooler(Tensor input, Tensor output, List window, List stride, List padding, List dilation)
      : format_(input.dim() == 4 ? input.suggest_memory_format() : at::MemoryFormat::Contiguous),
        dtype_(input.scalar_type()) {
    if (dtype_ == at::kBool) throw Unsupported(dtype_);
    shape_.adaptive = window.empty();
    if (stride.empty()) stride = window;
    for (int d = 0; d < 2; ++d) {
      auto pick = [&](List values) {
        return values.empty() ? 0 : to_int32(values[values.size() == 1 ? 0 : d]);
      };
      shape_.in[d] = to_int32(input.size(d - 2));
      shape_.out[d] = to_int32(output.size(d - 2));
      shape_.window[d] = pick(window), shape_.stride[d] = pick(stride);
      shape_.padding[d] = pick(padding), shape_.dilation[d] = pick(dilation);
    }
    shape_.depth = format_ == at::MemoryFormat::ChannelsLast ? to_int32(input.size(1)) : 1;
    to_int32(input.size(-1) * input.size(-2) * shape_.depth);
    planes_ = input.numel() / (input.size(-1) * input.size(-2) * shape_.depth);
  }

  // The tensor if it has the kernels' layout, or else a copy that does.
  at::Tensor arranged(Tensor tensor) const { return tensor.contiguous(format_); }

  // A work-item for each vector of the input's or the output's pixels.
  template <class... Arguments>
  void launch(const char* name, bool over_input, const Arguments&... arguments) {
    Variant variant(dtype_);
    const int32_t* size = over_input ? shape_.in : shape_.out;
    bool deep = shape_.depth > 1;
    shape_.vectors = ceil_div(deep ? shape_.depth : size[1], variant.lanes);
    shape_.columns = deep ? size[1] : 1;
    shape_.rows = size[0];
    shape_.items = to_int32(planes_ * shape_.rows.size * shape_.columns.size * shape_.vectors.size);
    int64_t items = variant.cpu_schedule ? planes_ : shape_.items;
    // A work-item walks a window, or the windows that cover its pixel.
    double area = shape_.adaptive
                      ? 1.0 * shape_.in[0] * shape_.in[1] / shape_.out[0] / shape_.out[1]
                      : 1.0 * shape_.window[0] * shape_.window[1];
    variant.work = kWorkPerLoad * variant.lanes * shape_.items * std::max(area, 1 / area);
    variant.launch("pooling/direct.cl", name, items, shape_, arguments...);
  }

  // The same in tiles, which suit a GPU's planes unless the windows are very large. Returns false,
  // having done nothing, for any other case.
  template <class... Arguments>
  bool try_tiles(const char* name, bool backward, bool chooses, Tensor source,
                 const Arguments&... arguments) {
    if (on_cpu_schedule() || shape_.depth > 1 || planes_ == 0 || planes_ > INT32_MAX ||
        !fits_reach(shape_, 0) || !fits_reach(shape_, 1)) {
      return false;
    }
    Variant variant(dtype_);
    variant.lanes = 8;
    Reach reach[] = {reach_of(shape_, 0, backward), reach_of(shape_, 1, backward)};
    int64_t room = stage_room(variant) / (1 + chooses);
    if (int64_t{reach[0].most} * reach[1].most * kWave > room) return false;
    variant.fit([&] {
      TileLimits limits{variant.lanes * variant.group(), room,
                        INT32_MAX / (shape_.in[0] * shape_.in[1]), 8};
      Tiling tiling =
          *cut_into_tiles(planes_, reach[0].results, reach[1].results, limits,
                          [&](int d, int64_t count) { return sources_for(reach[d], count); });
      auto is_whole = [&](int d) {
        return tiling.tiles[d].size == 1 && tiling.stage.size[d] == reach[d].sources;
      };
      int64_t unit = reach[1].sources * (is_whole(0) ? reach[0].sources : 1);
      bool is_block = is_whole(1) && (is_whole(0) || tiling.planes_per_tile == 1) &&
                      unit % 4 == 0 && starts_aligned(source);
      TiledPooling tiled{tiling,
                         {reach[0], reach[1]},
                         {reach_of(shape_, 0, false), reach_of(shape_, 1, false)},
                         {shape_.padding[0], shape_.padding[1]},
                         {shape_.dilation[0], shape_.dilation[1]},
                         is_block};
      variant.want_many_registers(true)
          .set("ROOM", room)
          .set("BACKWARD", backward)
          .set("CHOOSES", chooses);
      variant.launch("pooling/tiles.cl", name,
                     to_int32(tile_count(tiling)) * int64_t{variant.group()}, tiled, source,
                     arguments...);
    });
    return true;
  }

  // A GPU needs a team for each large window, so whole windows of one size are a reduction.
  bool try_mean(Tensor source, Tensor result, int32_t divisor) const {
    if (on_cpu_schedule() || result.numel() == 0) return false;
    at::DimVector sizes(result.sizes()), strides(source.strides());
    int64_t area = 1;
    for (int d = 0; d < 2; ++d) {
      int64_t in = shape_.in[d], out = shape_.out[d];
      int64_t window = shape_.adaptive ? in / out : shape_.window[d];
      int64_t stride = shape_.adaptive ? window : shape_.stride[d];
      if (shape_.adaptive ? in % out : shape_.padding[d] || (out - 1) * stride + window > in)
        return false;
      sizes.push_back(window), strides.push_back(source.stride(d - 2));
      strides[source.dim() - 2 + d] *= stride;
      area *= window;
    }
    if (area < kLargeWindow) return false;
    reduce({Reduction::sum, "x0", "divided(total, p)"}, {result.unsqueeze(-1).unsqueeze(-1)},
           {source.as_strided(sizes, strides)}, dtype_, divisor ? divisor : area);
    return true;
  }

 private:
  at::MemoryFormat format_;
  at::ScalarType dtype_;
  Pooling shape_{};
  int64_t planes_;
};

void copy_back(Tensor target, Tensor result) {
  if (!target.is_same(result)) target.copy_(result);
}

// `from` is the input or, going backward, the output's gradient.
void average(Pooler pooler, bool backward, Tensor from, Tensor to, bool count_padding = false,
             std::optional<int64_t> divisor = std::nullopt) {
  floating(from.scalar_type());
  at::Tensor source = pooler.arranged(from), result = pooler.arranged(to);
  int32_t fixed = divisor.value_or(0);
  if ((backward || !pooler.try_mean(source, result, fixed)) &&
      !pooler.try_tiles("sum_pool", backward, false, source, result, at::Tensor(), count_padding,
                        fixed)) {
    pooler.launch(backward ? "average_pool_backward" : "average_pool", backward, source, result,
                  count_padding, fixed);
  }
  copy_back(to, result);
}

void check_adaptive(Tensor self) {
  TORCH_CHECK(
      (self.dim() == 3 || self.dim() == 4) && self.size(-1) > 0 && self.size(-2) > 0,
      "adaptive_avg_pool2d(): Expected a 3D or 4D tensor with a height and a width, but got ",
      self.sizes());
}

}  // namespace

void max_pool2d_with_indices_out(Tensor self, List window, List stride, List padding, List dilation,
                                 bool, Tensor out, Tensor indices) {
  Pooler pooler(self, out, window, stride, padding, dilation);
  at::Tensor values = pooler.arranged(out), places = pooler.arranged(indices);
  at::Tensor source = pooler.arranged(self);
  if (!pooler.try_tiles("max_pool", false, false, source, values, places)) {
    pooler.launch("max_pool", false, source, values, places);
  }
  copy_back(out, values);
  copy_back(indices, places);
}

void max_pool2d_with_indices_backward_grad_input(Tensor grad, Tensor self, List window, List stride,
                                                 List padding, List dilation, bool, Tensor indices,
                                                 Tensor grad_input) {
  check_pooled_gradient(2, grad, self, indices);
  Pooler pooler(self, grad, window, stride, padding, dilation);
  at::Tensor result = pooler.arranged(grad_input);
  at::Tensor slopes = pooler.arranged(grad), places = pooler.arranged(indices);
  if (!pooler.try_tiles("sum_pool", true, true, slopes, result, places, false, 0)) {
    pooler.launch("max_pool_backward", true, result, slopes, places);
  }
  copy_back(grad_input, result);
}

void avg_pool2d_out(Tensor self, List window, List stride, List padding, bool, bool count_padding,
                    std::optional<int64_t> divisor, Tensor out) {
  if (!self.is_floating_point()) {
    Windows windows{2, window, stride, padding, {}, count_padding, divisor};
    return average_into(windows, self, out);
  }
  average({self, out, window, stride, padding, {}}, false, self, out, count_padding, divisor);
}

void avg_pool2d_backward_grad_input(Tensor grad, Tensor self, List window, List stride,
                                    List padding, bool, bool count_padding,
                                    std::optional<int64_t> divisor, Tensor grad_input) {
  check_same_dtype("avg_pool2d backward", "input", self, "grad_output", grad);
  average({self, grad, window, stride, padding, {}}, true, grad, grad_input, count_padding,
          divisor);
}

at::Tensor _adaptive_avg_pool2d(Tensor self, List size) {
  check_adaptive(self);
  TORCH_CHECK(size.size() == 2, "adaptive_avg_pool2d: output_size must be 2");
  at::DimVector sizes(self.sizes());
  std::ranges::copy(size, sizes.end() - 2);
  at::Tensor out = new_tensor(sizes, self.scalar_type(), self.suggest_memory_format());
  if (out.numel()) average({self, out, {}, {}, {}, {}}, false, self, out);
  return out;
}

at::Tensor _adaptive_avg_pool2d_backward(Tensor grad, Tensor self) {
  check_adaptive(self);
  at::native::adaptive_pool_empty_output_check(grad, "adaptive_avg_pool2d_backward");
  check_pooled_gradient(2, grad, self);
  at::Tensor grad_input =
      new_tensor(self.sizes(), self.scalar_type(), self.suggest_memory_format());
  if (grad.numel() == 0) return grad_input.zero_();
  average({self, grad, {}, {}, {}, {}}, true, grad, grad_input);
  return grad_input;
}

}  // namespace ocl::ops
