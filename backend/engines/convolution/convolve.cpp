// Convolution as an implicit product: no unfolded copy of the image is ever stored.
#include "engines/convolution/convolve.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>

#include "engines/matmul/gemm.h"
#include "engines/matmul/matrix.h"
#include "engines/tuning/contest.h"

namespace ocl {
namespace {

using Dim = Product::Dim;
using Step = Product::Step;

// `amount` pixels along spatial dimension d of an image.
Step pixels(const at::Tensor& image, size_t d, int64_t amount) {
  Step step{amount * image.stride(d + 2)};
  step[d + 1] = amount;
  return step;
}

void move_origin(Product::Operand& image, size_t d, int64_t amount) {
  image.origin[0] += amount * image.tensor.stride(d + 2);
  image.origin[d + 1] = amount;
  image.limit[d + 1] = image.tensor.size(d + 2);
}

// Orders dimensions as one operand stores them.
void follow(Product::Dims& dims, Step Dim::* operand) {
  std::ranges::stable_sort(dims, {}, [&](const Dim& dim) { return std::abs((dim.*operand)[0]); });
}

int64_t bias_stride(const at::Tensor& bias) { return bias.defined() ? bias.stride(0) : 0; }

// A depthwise kernel reads its weights in the order of the image's channels.
Convolution with_weights_like(Convolution conv, const at::Tensor& image) {
  if (conv.groups > 1 && conv.w.size(1) == 1 && image.stride(1) == 1) {
    conv.w = conv.w.movedim(0, -1).contiguous().movedim(-1, 0);
  }
  return conv;
}

// The product that gives x, as yet without the image's dimensions.
Product start_x_product(const Convolution& conv, const at::Tensor& x, const at::Tensor& bias) {
  const auto& [unused, w, y, stride, padding, dilation, groups, copies] = conv;
  int64_t inputs = w.size(1), outputs = w.size(0) / groups;
  Product product{.a = {w}, .b = {y}, .out = x, .addend = bias, .planes = convolution_planes()};
  product.m = {
      {.size = inputs, .a = {w.stride(1)}, .out = x.stride(1), .addend = bias_stride(bias)}};
  product.n = {{.size = x.size(0), .b = {y.stride(0)}, .out = x.stride(0)}};
  product.k = {{.size = outputs, .a = {w.stride(0)}, .b = {y.stride(1)}}};
  product.batch = {groups,
                   {outputs * w.stride(0)},
                   {outputs * y.stride(1)},
                   inputs * x.stride(1),
                   inputs * bias_stride(bias)};
  return product;
}

// The pixels of x at `phase` modulo the stride, which only some of the taps reach.
void compute_phase(const Convolution& conv, const at::Tensor& bias, at::IntArrayRef phase) {
  const auto& [x, w, y, stride, padding, dilation, groups, copies] = conv;
  Product product = start_x_product(conv, x, bias);
  for (size_t d = 0; d < phase.size(); ++d) {
    int64_t taps = w.size(d + 2), first = 0, period = stride[d] / std::gcd(stride[d], dilation[d]);
    auto reach = [&] { return phase[d] + padding[d] - first * dilation[d]; };
    while (first < taps && reach() % stride[d] != 0) ++first;
    if (first == taps) return;
    product.a.origin[0] += first * w.stride(d + 2);
    move_origin(product.b, d, reach() / stride[d]);
    product.out_origin += phase[d] * x.stride(d + 2);
    product.n.push_back({.size = ceil_div(x.size(d + 2) - phase[d], stride[d]),
                         .b = pixels(y, d, 1),
                         .out = stride[d] * x.stride(d + 2)});
    product.k.push_back({.size = ceil_div(taps - first, period),
                         .a = {period * w.stride(d + 2)},
                         .b = pixels(y, d, -period * dilation[d] / stride[d])});
  }
  follow(product.n, &Dim::b);
  follow(product.k, &Dim::b);
  multiply(std::move(product));
}

// Whether there are several phases, and all that any tap reaches have as many taps.
bool has_even_phases(const Convolution& conv) {
  int64_t phases = 1;
  for (size_t d = 0; d < conv.stride.size(); ++d) {
    int64_t taps = conv.w.size(d + 2), stride = conv.stride[d];
    if (stride > 1 && (conv.dilation[d] > 1 || (taps > stride && taps % stride))) return false;
    phases *= std::min(taps, stride);
  }
  return phases > 1 && (conv.groups == 1 || conv.w.size(1) > 1);
}

void fill_gaps(const at::Tensor& x, const at::Tensor& bias) {
  at::DimVector shape(x.dim() - 1, 1);
  shape[0] = -1;
  bias.defined() ? x.copy_(bias.view(shape)) : x.zero_();
}

// One product, in which the phases count among the rows. It writes whole strides, so an image that
// starts or ends within one is cut from a larger.
void compute_even_phases(const Convolution& conv, const at::Tensor& bias, bool has_gaps) {
  const auto& [given, w, y, stride, padding, dilation, groups, copies] = conv;
  at::DimVector sizes(given.sizes());
  for (size_t d = 0; d < stride.size(); ++d)
    sizes[d + 2] = round_up(sizes[d + 2] + padding[d] % stride[d], stride[d]);
  at::Tensor x = given.sizes() == at::IntArrayRef(sizes)
                     ? given
                     : at::empty(sizes, given.options(), given.suggest_memory_format());
  if (has_gaps) fill_gaps(x, bias);
  Product product = start_x_product(conv, x, bias);
  at::Tensor wanted = x;
  for (size_t d = 0; d < stride.size(); ++d) {
    int64_t taps = w.size(d + 2), step = w.stride(d + 2);
    move_origin(product.b, d, padding[d] / stride[d]);
    product.m.push_back({.size = std::min(taps, stride[d]), .a = {step}, .out = x.stride(d + 2)});
    product.n.push_back({.size = x.size(d + 2) / stride[d],
                         .b = pixels(y, d, 1),
                         .out = stride[d] * x.stride(d + 2)});
    product.k.push_back({.size = ceil_div(taps, stride[d]),
                         .a = {stride[d] * step},
                         .b = pixels(y, d, -dilation[d])});
    wanted = wanted.narrow(d + 2, padding[d] % stride[d], given.size(d + 2));
  }
  std::ranges::stable_sort(product.m, {}, &Dim::out);
  follow(product.n, &Dim::b);
  follow(product.k, &Dim::b);
  multiply(std::move(product));
  if (!x.is_same(given)) given.copy_(wanted);
}

// Only channels are neighbours for every tap.
at::Tensor with_channels_last(const at::Tensor& tensor, const at::Tensor& w, int64_t channels) {
  bool has_taps = w.numel() > w.size(0) * w.size(1);
  if (on_cpu_schedule() || !has_taps || w.size(1) == 1 || (channels % 4 != 0 && channels < 32) ||
      tensor.stride(1) == 1) {
    return tensor;
  }
  return tensor.movedim(1, -1).contiguous().movedim(-1, 1);
}

void multiply_for_y(const Convolution& given, const at::Tensor& bias,
                    const at::Tensor& moments = {}) {
  auto [x, w, y, stride, padding, dilation, groups, copies] = with_weights_like(given, given.x);
  int64_t inputs = w.size(1), outputs = w.size(0) / groups;
  x = for_reading(x, given, inputs);
  if (x.stride(1) == 1) w = with_channels_last(w, w, inputs);
  Product product{.a = {w},
                  .b = {x},
                  .out = y,
                  .addend = bias,
                  .moments = moments,
                  .planes = convolution_planes()};
  product.m = {
      {.size = outputs, .a = {w.stride(0)}, .out = y.stride(1), .addend = bias_stride(bias)}};
  product.n = {{.size = x.size(0), .b = {x.stride(0)}, .out = y.stride(0)}};
  product.k = {{.size = inputs, .a = {w.stride(1)}, .b = {x.stride(1)}}};
  product.batch = {groups,
                   {outputs * w.stride(0)},
                   {inputs * x.stride(1)},
                   outputs * y.stride(1),
                   outputs * bias_stride(bias)};
  for (size_t d = 0; d < stride.size(); ++d) {
    move_origin(product.b, d, -padding[d]);
    product.n.push_back(
        {.size = y.size(d + 2), .b = pixels(x, d, stride[d]), .out = y.stride(d + 2)});
    product.k.push_back(
        {.size = w.size(d + 2), .a = {w.stride(d + 2)}, .b = pixels(x, d, dilation[d])});
  }
  follow(product.n, &Dim::b);
  follow(product.k, &Dim::b);
  multiply(std::move(product));
}

void multiply_for_x(const Convolution& given, const at::Tensor& bias) {
  Convolution conv = with_weights_like(given, given.y);
  conv.y = for_reading(conv.y, conv, conv.w.size(0) / conv.groups);
  // A filter's taps lie along k here, and its inputs along m, so it has no runs along either.
  conv.w = with_channels_last(conv.w, conv.w, conv.w.size(1));
  size_t rank = conv.stride.size();
  bool has_gaps = false;  // pixels that no tap reaches
  for (size_t d = 0; d < rank; ++d) {
    has_gaps |=
        conv.w.size(d + 2) < conv.stride[d] || std::gcd(conv.stride[d], conv.dilation[d]) > 1;
  }
  if (has_even_phases(conv)) return compute_even_phases(conv, bias, has_gaps);
  if (has_gaps) fill_gaps(conv.x, bias);
  at::DimVector phase(rank, 0);
  for (size_t d = 0; d < rank;) {
    compute_phase(conv, bias, phase);
    for (d = 0; d < rank && ++phase[d] == std::min(conv.stride[d], conv.x.size(d + 2)); ++d)
      phase[d] = 0;
  }
}

void multiply_for_w(const Convolution& conv) {
  auto [x, w, y, stride, padding, dilation, groups, copies] = conv;
  int64_t inputs = w.size(1), outputs = w.size(0) / groups;
  x = for_reading(x, conv, inputs), y = for_reading(y, conv, outputs);
  Product product{.a = {y}, .b = {x}, .out = w, .planes = convolution_planes()};
  product.m = {{.size = outputs, .a = {y.stride(1)}, .out = w.stride(0)}};
  product.n = {{.size = inputs, .b = {x.stride(1)}, .out = w.stride(1)}};
  product.k = {{.size = x.size(0), .a = {y.stride(0)}, .b = {x.stride(0)}}};
  product.batch = {groups, {outputs * y.stride(1)}, {inputs * x.stride(1)}, outputs * w.stride(0)};
  for (size_t d = 0; d < stride.size(); ++d) {
    move_origin(product.b, d, -padding[d]);
    product.n.push_back(
        {.size = w.size(d + 2), .b = pixels(x, d, dilation[d]), .out = w.stride(d + 2)});
    product.k.push_back(
        {.size = y.size(d + 2), .a = {y.stride(d + 2)}, .b = pixels(x, d, stride[d])});
  }
  std::ranges::stable_sort(product.n, {}, &Dim::out);
  // Wide loads of x matter more than wide stores of w.
  if (!on_cpu_schedule() && x.stride(1) == 1 && inputs >= 4) follow(product.n, &Dim::b);
  follow(product.k, &Dim::a);
  multiply(std::move(product));
}

using Method = c10::function_ref<void(const Convolution&)>;

// Computes one of the tensors by the fastest of the algorithms.
void race(const Convolution& conv, Pass pass, Method direct, Method transformed) {
  std::optional<winograd::Offer> offer = winograd::offer(conv, pass);
  bool may_copy = !on_cpu_schedule() && conv.x.stride(1) != 1 && conv.w.size(1) >= 8 &&
                  conv.w.numel() > conv.w.size(0) * conv.w.size(1) &&
                  !matrix::recipe_for(conv.x.scalar_type()).is_portable();
  if (!offer && !may_copy) return direct(conv);
  Contest contest{
      .key = offer ? offer->key : c10::str("convolution layout ", "yxw"[static_cast<int>(pass)]),
      .shape = {convolution_planes()},
      .work = 1.0 * conv.y.numel() * conv.w.numel() / conv.w.size(0),
      .plans = {{"direct", 0}},
      .usual = offer && offer->is_faster};
  if (offer) contest.plans.push_back({"winograd", 1});
  if (may_copy) contest.plans.push_back({"channels last", 2});
  contest.note(conv.x), contest.note(conv.w), contest.note(conv.y);
  at::Tensor Convolution::* result = pass == Pass::y   ? &Convolution::y
                                     : pass == Pass::x ? &Convolution::x
                                                       : &Convolution::w;
  contest.run([&] { return std::vector{conv.*result}; },
              [&](size_t plan, at::TensorList others) {
                Convolution into = conv;
                into.*result = result_or_other(conv.*result, others, 0);
                into.copies_images = contest.plans[plan].family == 2;
                (contest.plans[plan].family == 1 ? transformed : direct)(into);
              });
}

}  // namespace

// Wide loads take an image's rows where they lie, unless those are short or the stride is long.
// Matrix units outrun loads of single elements, so for them a copy then pays.
at::Tensor for_reading(const at::Tensor& image, const Convolution& conv, int64_t channels) {
  if (on_cpu_schedule()) return image;
  matrix::Recipe recipe = matrix::recipe_for(image.scalar_type());
  bool has_rows = !conv.copies_images && image.stride(-1) == 1 && conv.stride.back() <= 2 &&
                  is_worth_padding(conv.y.size(-1), recipe.widest_load());
  return has_rows || recipe.is_portable() ? image : with_channels_last(image, conv.w, channels);
}

void compute_y(const Convolution& conv, const at::Tensor& bias) {
  if (depthwise::try_y(conv, bias)) return;
  race(
      conv, Pass::y, [&](const Convolution& into) { multiply_for_y(into, bias); },
      [&](const Convolution& into) { winograd::compute_y(into, bias); });
}

void compute_y_and_moments(const Convolution& conv, const at::Tensor& moments) {
  std::optional<winograd::Offer> offer = winograd::offer(conv, Pass::y);
  if (!offer || !offer->is_faster) return multiply_for_y(conv, {}, moments);
  compute_y(conv, {});
  take_moments(conv.y, moments);
}

void compute_x(const Convolution& conv, const at::Tensor& bias) {
  if (depthwise::try_x(conv, bias)) return;
  race(
      conv, Pass::x, [&](const Convolution& into) { multiply_for_x(into, bias); },
      [&](const Convolution& into) { winograd::compute_x(into, bias); });
}

void compute_w(const Convolution& conv) {
  if (depthwise::try_w(conv)) return;
  race(
      conv, Pass::w, [](const Convolution& into) { multiply_for_w(into); },
      [](const Convolution& into) { winograd::compute_w(into); });
}

}  // namespace ocl
