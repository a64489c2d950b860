// The three passes of a convolution over one to three dimensions, for any strides.
#pragma once

#include "launch/variant.h"

namespace ocl {

// y[n, k, p] = sum over c and taps t of x[n, c, p * stride - padding + t * dilation] * w[k, c, t].
// Each pass computes one of the three tensors, or its gradient, from the other two. A transposed
// convolution is the same relation with the roles of x and y exchanged. None of them is empty.
struct Convolution {
  at::Tensor x, w, y;
  at::DimVector stride, padding, dilation;
  int64_t groups;
  bool copies_images = false;  // to channels last, even where their rows could be read in place
};

enum class Pass { y, x, w };

// x or y, or a copy of it in the layout that the passes read fastest. They call this themselves,
// with the channels in one of its groups; a caller does so to share one copy between passes.
at::Tensor for_reading(const at::Tensor& image, const Convolution& conv, int64_t channels);

void compute_y(const Convolution& conv, const at::Tensor& bias);
void compute_x(const Convolution& conv, const at::Tensor& bias);
void compute_w(const Convolution& conv);

// For a y with its channels last; see take_moments() in engines/matmul/gemm.h.
void compute_y_and_moments(const Convolution& conv, const at::Tensor& moments);

// The gpu schedule's depthwise convolution of dense images, in either memory format.
namespace depthwise {

// Each returns false, having done nothing, for a convolution that is not its kind.
bool try_y(const Convolution& conv, const at::Tensor& bias);
bool try_x(const Convolution& conv, const at::Tensor& bias);
bool try_w(const Convolution& conv);

}  // namespace depthwise

// 3x3 convolution with a quarter of the multiplications, as 36 products of transformed tiles.
namespace winograd {

// The key under which the choice of this method is tuned, and whether it should be the faster.
struct Offer {
  std::string key;
  bool is_faster;
};

// None if the convolution cannot be computed this way.
std::optional<Offer> offer(const Convolution& conv, Pass pass);

void compute_y(const Convolution& conv, const at::Tensor& bias);
void compute_x(const Convolution& conv, const at::Tensor& bias);
void compute_w(const Convolution& conv);

}  // namespace winograd

}  // namespace ocl
