// Interpolation in every mode, forward and backward.
#include "generated/resample.h"

#include <ATen/native/UpSample.h>

#include "launch/rows.h"
#include "launch/tiling.h"

namespace ocl::ops {
namespace {

using Scale = std::optional<double>;

// Each axis's weights for every output, and which inputs they belong to.
struct Tables {
  std::array<ResampleAxis, 3> axes;
  std::array<double, 3> scales{1, 1, 1};
  at::Tensor spans, weights;

  Tables(Filter filter, List input, List output, bool corners, c10::ArrayRef<Scale> factors,
         at::ScalarType math) {
    // A factor such as 1.05 can leave a size as it is, and PyTorch then ignores it for some
    // filters. For the nearest pixel of an image, the CPU's choice depends on the size, so this is
    // CUDA's.
    bool copies_same_size =
        filter == NEAREST ? factors.size() == 2 : filter != NEAREST_EXACT && filter != CUBIC;
    int64_t entries = 0, weight_count = 0, dims = factors.size();
    for (int64_t d = -3; d < 0; ++d) {
      ResampleAxis& axis = axes[3 + d] = {.filter = NEAREST, .taps = 1};
      if (d >= -dims) {
        int64_t in = input.end()[d], out = output.end()[d];
        axis.in = in, axis.out = out;
        if (in != out || !copies_same_size) {
          auto scale_in = [&]<class Real>(Real) -> double {
            return at::native::area_pixel_compute_scale<Real>(in, out, corners, factors[dims + d]);
          };
          double scale = scales[3 + d] = math == at::kFloat ? scale_in(0.0f) : scale_in(0.0);
          double reach = (filter - CUBIC) * std::max(scale, 1.0);
          axis.filter = filter;
          axis.taps = std::min<double>(in, filter > CUBIC     ? 2 * std::ceil(reach) + 1
                                           : filter >= LINEAR ? 2 * (filter - 1)
                                                              : 1);
        }
      }
      axis.spans_at = to_int32(entries), axis.weights_at = to_int32(weight_count);
      entries += int64_t{axis.in.size} + axis.out.size;
      weight_count += int64_t{axis.out.size} * axis.taps;
    }
    spans = new_tensor({to_int32(2 * entries)}, at::kInt);
    weights = new_tensor({to_int32(weight_count)}, math);
    Variant::scalar(math).launch("resample.cl", "make_tables", entries,
                                 std::bit_cast<ResampleAxes>(axes), spans, weights, scales[0],
                                 scales[1], scales[2], corners);
  }
};

// The CPU's method for images of bytes, and Pillow's: one axis at a time, with weights of 16 bits.
at::Tensor filter_bytes(Filter filter, Tensor image, int64_t dim, int64_t size, bool corners,
                        Scale factor, at::MemoryFormat format) {
  if (image.size(dim) == size) return image;
  // The weights must round as in float64. For a small power of two, float32's are exact.
  double scale =
      at::native::area_pixel_compute_scale<double>(image.size(dim), size, corners, factor);
  bool is_simple = filter <= CUBIC && std::max(size, image.size(dim)) < 1 << 18 &&
                   std::ranges::count(std::array{0.125, 0.25, 0.5, 2.0, 4.0, 8.0}, scale);
  Variant exact = Variant::scalar(is_simple ? at::kFloat : at::kDouble);
  Tables tables(filter, {image.size(dim)}, {size}, corners, {factor}, exact.math);
  const ResampleAxis& axis = tables.axes[2];
  at::Tensor weights = tables.weights.slice(0, axis.weights_at);
  at::Tensor fixed = new_tensor({1 + weights.numel()}, at::kInt);
  exact.launch("resample.cl", "fix_weights", weights.numel(), fixed, weights, weights.max(),
               weights.numel());

  at::DimVector sizes(image.sizes());
  sizes[dim] = size;
  at::Tensor result = new_tensor(sizes, at::kByte, format);
  int64_t inner =
      (dim == 2 ? sizes[3] : 1) * (format == at::MemoryFormat::Contiguous ? 1 : sizes[1]);
  Variant variant = Variant::scalar(at::kByte);
  variant.lanes = inner == 1 ? 1 : inner >= 16 && on_cpu_schedule() ? 16 : 4;
  variant.work = kWorkPerLoad * result.numel() * axis.taps;
  Extent vectors = ceil_div(inner, variant.lanes);
  int32_t items = to_int32(result.numel() / inner * vectors.size);
  variant.launch("resample.cl", "filter_bytes", items, axis, tables.spans, fixed, result,
                 image.contiguous(format), inner, vectors, items);
  return result;
}

// Tiles of vectors of planes, where enough results share their sources for staging to pay.
std::optional<Tiling> find_tiles(const Variant& variant, int64_t planes,
                                 const std::array<ResampleAxis, 3>& axes,
                                 const std::array<double, 3>& scales) {
  auto reach = [&](int d, int64_t count) {
    const ResampleAxis& axis = axes[1 + d];
    // One more than exact arithmetic needs, for the rounding of positions.
    return std::min<int64_t>(axis.in.size, std::ceil((count - 1) * scales[1 + d]) + axis.taps + 1);
  };
  for (const ResampleAxis& axis : axes) {
    if (std::max(axis.in.size, axis.out.size) > 1 << 20) return std::nullopt;
  }
  int64_t room = stage_room(variant) / variant.lanes;
  if (std::max(scales[1], scales[2]) > 1 || reach(0, 4) * reach(1, kWave) > room)
    return std::nullopt;
  return cut_into_tiles(ceil_div(planes, variant.lanes), axes[1].out.size, axes[2].out.size,
                        {variant.group(), room, planes, 8}, reach);
}

// Backward, `from` is the output's gradient and `to` the input's.
void resample(Filter filter, bool backward, Tensor from, Tensor to, bool corners,
              c10::ArrayRef<Scale> factors) {
  at::ScalarType dtype = from.scalar_type();
  at::MemoryFormat format = to.suggest_memory_format();
  int64_t dims = factors.size();
  if (dtype == at::kByte && filter > NEAREST_EXACT && dims == 2 && !backward) {
    if (to.numel() == 0) return;
    at::Tensor across = filter_bytes(filter, from, 3, to.size(3), corners, factors[1], format);
    to.copy_(filter_bytes(filter, across, 2, to.size(2), corners, factors[0], format));
    return;
  }
  Variant variant =
      Variant::scalar(filter <= NEAREST_EXACT && dtype == at::kByte ? at::kFloat : floating(dtype));
  if (to.numel() == 0) return;
  Tables tables(filter, (backward ? to : from).sizes(), (backward ? from : to).sizes(), corners,
                factors, variant.math);
  const auto& axes = tables.axes;
  at::Tensor result = to.is_contiguous(format) ? to : new_tensor(to.sizes(), dtype, format);
  int64_t channels = format == at::MemoryFormat::Contiguous ? 1 : to.size(1);
  int64_t planes = to.size(0) * to.size(1) / channels, pixels = to.numel() / planes / channels;
  // A vector's planes share the work of finding their pixels and weights.
  variant.lanes = on_cpu_schedule() || (channels == 1 && to.size(1) >= 8) ? 8 : 4;
  at::Tensor source = from.contiguous(format);
  std::optional<Tiling> tiling;
  if (!on_cpu_schedule() && !backward && filter > NEAREST_EXACT && channels == 1 && dims < 3 &&
      std::max(from.numel(), to.numel()) <= INT32_MAX) {
    variant.fit([&] {
      if (!(tiling = find_tiles(variant, planes, axes, tables.scales))) return;
      variant.set("ROOM", stage_room(variant) / variant.lanes)
          .launch("resample.cl", "resample_tiles", tile_count(*tiling) * variant.group(),
                  std::bit_cast<ResampleAxes>(axes), tables.spans, tables.weights, result, source,
                  to_int32(planes), *tiling);
    });
  }
  Local columns{8 * static_cast<size_t>(round_up(from.size(-1), 8))};
  if (on_cpu_schedule() && channels == 1 && to.size(-1) >= 8 &&
      columns.elements * sizeof(double) <= variant.device.properties.local_memory_size) {
    int32_t rows = to_int32(to.numel() / to.size(-1));
    Variant(variant.math)
        .type("PIXEL", dtype)
        .set("BACKWARD", backward)
        .set("WEIGHTED", filter > NEAREST_EXACT)
        .launch("resample.cl", "resample_rows", ceil_div(rows, 8),
                std::bit_cast<ResampleAxes>(axes), tables.spans, tables.weights, result, source,
                rows, columns);
  } else if (!tiling) {
    variant.work =
        kWorkPerLoad * (backward ? from : to).numel() * axes[0].taps * axes[1].taps * axes[2].taps;
    Extent vectors = on_cpu_schedule() ? 1 : ceil_div(channels, variant.lanes);
    int32_t items =
        to_int32((channels > 1 ? planes : ceil_div(planes, variant.lanes)) * pixels * vectors.size);
    variant.type("PIXEL", dtype)
        .set("WHOLE_PIXELS", on_cpu_schedule())
        .set("BACKWARD", backward)
        .set("WEIGHTED", filter > NEAREST_EXACT)
        .launch("resample.cl", "resample", items, std::bit_cast<ResampleAxes>(axes), tables.spans,
                tables.weights, result, source, planes, channels, vectors, items);
  }
  to.copy_(result);
}

}  // namespace

#define OCL_EXPAND(...) __VA_ARGS__
#define OCL_RESAMPLE(name, filter, parameters, corners, ...)                                    \
  void name##_out(Tensor self, List, OCL_EXPAND parameters, Tensor out) {                       \
    resample(filter, false, self, out, corners, std::array{__VA_ARGS__});                       \
  }                                                                                             \
  void name##_backward_grad_input(Tensor grad, List, List, OCL_EXPAND parameters, Tensor out) { \
    resample(filter, true, grad, out, corners, std::array{__VA_ARGS__});                        \
  }
OCL_RESAMPLE(upsample_nearest1d, NEAREST, (Scale x), false, x)
OCL_RESAMPLE(upsample_nearest2d, NEAREST, (Scale y, Scale x), false, y, x)
OCL_RESAMPLE(upsample_nearest3d, NEAREST, (Scale z, Scale y, Scale x), false, z, y, x)
OCL_RESAMPLE(_upsample_nearest_exact1d, NEAREST_EXACT, (Scale x), false, x)
OCL_RESAMPLE(_upsample_nearest_exact2d, NEAREST_EXACT, (Scale y, Scale x), false, y, x)
OCL_RESAMPLE(_upsample_nearest_exact3d, NEAREST_EXACT, (Scale z, Scale y, Scale x), false, z, y, x)
OCL_RESAMPLE(upsample_linear1d, LINEAR, (bool corners, Scale x), corners, x)
OCL_RESAMPLE(upsample_bilinear2d, LINEAR, (bool corners, Scale y, Scale x), corners, y, x)
OCL_RESAMPLE(upsample_trilinear3d, LINEAR, (bool corners, Scale z, Scale y, Scale x), corners, z, y,
             x)
OCL_RESAMPLE(upsample_bicubic2d, CUBIC, (bool corners, Scale y, Scale x), corners, y, x)
OCL_RESAMPLE(_upsample_bilinear2d_aa, SMOOTH_LINEAR, (bool corners, Scale y, Scale x), corners, y,
             x)
OCL_RESAMPLE(_upsample_bicubic2d_aa, SMOOTH_CUBIC, (bool corners, Scale y, Scale x), corners, y, x)
OCL_RESAMPLE(_upsample_lanczos2d_aa, SMOOTH_LANCZOS, (bool corners, Scale y, Scale x), corners, y,
             x)

}  // namespace ocl::ops
