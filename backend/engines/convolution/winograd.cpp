// Winograd's method for 3x3 convolutions.
#include "engines/convolution/convolve.h"

#include <ATen/ops/empty.h>

#include "engines/matmul/gemm.h"
#include "engines/matmul/matrix.h"
#include "runtime/tuning.h"

namespace ocl::winograd {
namespace {

constexpr int64_t kCoefficients = 36;
// Bytes of coefficients for one batch of tiles: what a CPU's last cache holds, or enough work to
// fill a GPU.
constexpr int64_t kCpuWorkspace = 6 << 20, kGpuWorkspace = 16 << 20;
constexpr int64_t kCpuFilters = 2304 << 10;  // the coefficients of 32 by 512 filters
constexpr int64_t kFewestTiles = 128;        // in a batch
// The filters' coefficients are float32, which makes them eight times as large as half filters.
constexpr int64_t kMostForHalfFilters = 64 << 20;
// A work-item whose filter meets an infinity goes through all the pixels, within a watchdog's time.
constexpr int64_t kMostPixelsForFilters = 1 << 18;

// The same convolution by its definition, for the tiles that meet an infinity or a NaN.
struct Plain {
  at::Tensor pixels, window;
  PlainConvolution sum;

  // Both are [results' images, results' channels, depth, height, width], or broadcast to that.
  Plain(const at::Tensor& pixels, const at::Tensor& window, int64_t top, int64_t left, bool flipped)
      : pixels(pixels), window(window) {
    auto steps = [](const at::Tensor& t) {
      auto step = [&](int d) { return t.size(d) > 1 ? t.stride(d) : 0; };
      return ConvolutionSteps{step(0), step(1), step(2), step(3), step(4)};
    };
    sum = {steps(pixels),
           steps(window),
           0,
           to_int32(window.size(2)),
           to_int32(window.size(3)),
           to_int32(window.size(4)),
           to_int32(pixels.size(3)),
           to_int32(pixels.size(4)),
           to_int32(top),
           to_int32(left),
           0};
    if (!flipped) return;
    sum.origin = 2 * (sum.window.y + sum.window.x);
    sum.window.y *= -1, sum.window.x *= -1;
  }
};

// The 4x4 tiles that cover a convolution's result.
struct Grid {
  int64_t images, down, across;

  explicit Grid(const at::Tensor& image)
      : images(image.size(0)),
        down(ceil_div(image.size(2), 4)),
        across(ceil_div(image.size(3), 4)) {}
  int64_t count() const { return images * down * across; }
};

// An image cut into tiles of `side` pixels, which start `top` and `left` of the grid's.
struct Tiled {
  const at::Tensor& image;
  int side;
  Grid grid;
  int64_t top = 0, left = 0;
  bool flipped = false;

  // Uninitialised [36, tiles, channels], in the order that lets the transforms coalesce.
  at::Tensor new_coefficients(int64_t tiles) const {
    int64_t channels = image.size(1);
    bool tiles_last = !on_cpu_schedule() && image.stride(1) != 1;
    int64_t pitch = round_up(tiles_last ? tiles : channels, 8),
            lines = tiles_last ? channels : tiles;
    // The spare cache line keeps the 36 matrices out of each other's cache sets.
    int64_t matrix = (ceil_div(pitch * lines, 16) | 1) * 16;
    return at::empty({kCoefficients * matrix}, image.options().dtype(at::kFloat))
        .as_strided({kCoefficients, tiles, channels},
                    {matrix, tiles_last ? 1 : pitch, tiles_last ? pitch : 1});
  }

  template <class... Arguments>
  void launch(const char* name, const at::Tensor& coefficients, int64_t first_tile,
              const Arguments&... arguments) const {
    Variant variant =
        on_cpu_schedule() ? Variant(image.scalar_type()) : Variant::scalar(image.scalar_type());
    int64_t vectors = ceil_div(image.size(1), variant.lanes), tiles = coefficients.size(1);
    WinogradLayout layout{image.stride(0),
                          image.stride(1),
                          coefficients.stride(0),
                          coefficients.stride(1),
                          coefficients.stride(2),
                          to_int32(image.stride(2)),
                          to_int32(image.stride(3)),
                          to_int32(image.size(2)),
                          to_int32(image.size(3)),
                          to_int32(top),
                          to_int32(left),
                          to_int32(image.size(1)),
                          to_int32(first_tile),
                          coefficients.stride(2) == 1,
                          to_int32(tiles * vectors),
                          tiles,
                          vectors,
                          grid.across,
                          grid.down};
    if (!variant.cpu_schedule) variant.set("SIDE", side);
    variant.launch("winograd.cl", name, layout.items, layout, image, coefficients, side,
                   arguments...);
  }

  at::Tensor expand(int64_t first_tile, int64_t tiles) const {
    at::Tensor coefficients = new_coefficients(tiles);
    int64_t span = 1;
    for (int64_t d = 0; d < 4; ++d) span += (image.size(d) - 1) * image.stride(d);
    launch("expand", coefficients, first_tile, span, flipped);
    return coefficients;
  }

  void contract(const at::Tensor& coefficients, int64_t first_tile, const at::Tensor& bias,
                const Plain& plain) const {
    launch("contract", coefficients, first_tile, bias, bias.defined() ? bias.stride(0) : 0,
           plain.sum, plain.pixels, plain.window);
  }
};

// Calls `step(first, count)` for even batches of tiles whose coefficients fit the workspace.
void in_batches(const Convolution& conv, const Grid& grid, auto step) {
  int64_t room = on_cpu_schedule()
                     ? kCpuWorkspace
                     : std::max<int64_t>(kGpuWorkspace, conv.x.nbytes() + conv.y.nbytes());
  room = std::min(room, workspace_cap() / 2);
  int64_t per_tile = kCoefficients * sizeof(float) * (conv.x.size(1) + conv.y.size(1));
  int64_t batches = ceil_div(grid.count(), std::max(room / per_tile, kFewestTiles));
  int64_t size = round_up(ceil_div(grid.count(), batches), on_cpu_schedule() ? 6 : 64);
  for (int64_t first = 0; first < grid.count(); first += size) {
    step(first, std::min(size, grid.count() - first));
  }
}

// Calls `step(first, count)` for blocks of `channels`, which is one of the filters' sizes. With few
// tiles, most of a CPU's time would go to writing the filters' coefficients out to memory and
// reading them back, so it takes what its cache holds.
void in_blocks(const Convolution& conv, int64_t channels, auto step) {
  int64_t bytes = kCoefficients * sizeof(float) * conv.w.size(0) * conv.w.size(1);
  int64_t blocks = on_cpu_schedule() ? ceil_div(bytes, kCpuFilters) : 1;
  int64_t size = round_up(ceil_div(channels, blocks), 32);
  for (int64_t first = 0; first < channels; first += size) {
    step(first, std::min(size, channels - first));
  }
}

// Each filter is an image of one tile.
Tiled filters_of(const at::Tensor& w, bool flipped = false) {
  return {.image = w, .side = 3, .grid = Grid(w), .flipped = flipped};
}

// [36, channels read, channels written], for `count` of the latter.
at::Tensor expand_filters(const at::Tensor& w, bool flipped, int64_t first, int64_t count) {
  at::Tensor some = w.narrow(flipped, first, count);
  at::Tensor coefficients = filters_of(some, flipped).expand(0, some.size(0));
  return flipped ? coefficients : coefficients.mT();
}

void convolve(const Convolution& conv, const Tiled& from, bool flipped, const at::Tensor& to,
              const at::Tensor& bias) {
  Tiled result{to, 4, from.grid};
  Plain plain(from.image.unsqueeze(1), (flipped ? conv.w.transpose(0, 1) : conv.w).unsqueeze(0),
              from.top, from.left, flipped);
  at::Tensor filters;
  in_batches(conv, from.grid, [&](int64_t first, int64_t count) {
    at::Tensor products = result.new_coefficients(count), tiles = from.expand(first, count);
    if (count == from.grid.count()) {
      in_blocks(conv, to.size(1), [&](int64_t channel, int64_t some) {
        multiply(products.narrow(2, channel, some), tiles,
                 expand_filters(conv.w, flipped, channel, some));
      });
    } else {
      if (first == 0) filters = expand_filters(conv.w, flipped, 0, to.size(1));
      multiply(products, tiles, filters);
    }
    tiles.reset();
    result.contract(products, first, bias, plain);
  });
}

// Time in multiplications of the product engine, where moving a float costs `move` of them.
bool is_faster(const Convolution& conv, const at::Tensor& result) {
  double inputs = conv.w.size(1), outputs = conv.w.size(0), tiles = Grid(result).count();
  double move = on_cpu_schedule() ? 10 : 30, launches = on_cpu_schedule() ? 2e6 : 4e7;
  double direct = 9 * inputs * outputs * result.numel() / result.size(1);
  // Every core of a CPU reads the filters' coefficients that the others have just written.
  double moved = tiles * (inputs + outputs) + inputs * outputs * (on_cpu_schedule() ? 2 : 1);
  return kCoefficients * (tiles * inputs * outputs + 2 * move * moved) + launches < direct;
}

}  // namespace

std::optional<Offer> offer(const Convolution& conv, Pass pass) {
  auto ones = [](at::IntArrayRef values) { return values == at::IntArrayRef{1, 1}; };
  at::ScalarType dtype = conv.x.scalar_type();
  if (!ones(conv.stride) || !ones(conv.dilation) || conv.groups != 1 || conv.w.size(2) != 3 ||
      conv.w.size(3) != 3 || math_type(dtype) != at::kFloat ||
      std::min(conv.w.size(0), conv.w.size(1)) < 8) {
    return {};
  }
  // The filters' coefficients, and those of the smallest batch, must each fit in a buffer.
  auto [fewer, more] = std::minmax({conv.w.size(0), conv.w.size(1)});
  if (kCoefficients * sizeof(float) * (more + 8) * (std::max(fewer, kFewestTiles) + 64) >
      workspace_cap())
    return {};
  if (pass == Pass::w && !on_cpu_schedule() &&
      conv.y.numel() / conv.y.size(1) > kMostPixelsForFilters)
    return {};
  matrix::Recipe recipe = matrix::recipes()[0];
  if (!on_cpu_schedule() && dtype != at::kFloat) {
    if (kCoefficients * sizeof(float) * conv.w.size(0) * conv.w.size(1) > kMostForHalfFilters)
      return {};
    recipe = matrix::recipe_for(dtype);
  }
  const at::Tensor& result = pass == Pass::x ? conv.x : conv.y;
  std::string key =
      c10::str("conv3x3 ", "yxw"[static_cast<int>(pass)], " channels",
               size_class(std::min(conv.w.size(0), conv.w.size(1)), {32, 128}), " tiles",
               size_class(Grid(result).count(), {64, 1024}), recipe.key_suffix());
  // The products of coefficients are float32, which only the portable recipe multiplies.
  return Offer{key, recipe.is_portable() && is_faster(conv, result)};
}

void compute_y(const Convolution& conv, const at::Tensor& bias) {
  Tiled input{conv.x, 6, Grid(conv.y), -conv.padding[0], -conv.padding[1]};
  convolve(conv, input, /*flipped=*/false, conv.y, bias);
}

// The same convolution, of y with the filters turned half a circle.
void compute_x(const Convolution& conv, const at::Tensor& bias) {
  Tiled input{conv.y, 6, Grid(conv.x), conv.padding[0] - 2, conv.padding[1] - 2};
  convolve(conv, input, /*flipped=*/true, conv.x, bias);
}

void compute_w(const Convolution& conv) {
  Grid grid(conv.y);
  Tiled input{conv.x, 6, grid, -conv.padding[0], -conv.padding[1]}, output{conv.y, 4, grid};
  at::Tensor sums;
  in_batches(conv, grid, [&](int64_t first, int64_t count) {
    at::Tensor left = output.expand(first, count).mT(), right = input.expand(first, count);
    auto add = [&](int64_t channel, int64_t some) {
      at::Tensor w = conv.w.narrow(0, channel, some);
      if (first == 0) sums = filters_of(w).new_coefficients(some);
      multiply(sums, left.narrow(1, channel, some), right, sums, 1, first > 0);
      if (first + count < grid.count()) return;
      Plain plain(conv.x.transpose(0, 1).unsqueeze(0),
                  conv.y.narrow(1, channel, some).transpose(0, 1).unsqueeze(1), input.top,
                  input.left, /*flipped=*/false);
      filters_of(w).contract(sums, 0, {}, plain);
      sums.reset();
    };
    count == grid.count() ? in_blocks(conv, conv.w.size(0), add) : add(0, conv.w.size(0));
  });
}

}  // namespace ocl::winograd
