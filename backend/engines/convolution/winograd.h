// 3x3 convolution with a quarter of the multiplications, as 36 products of transformed tiles.
#pragma once

#include "engines/convolution/convolve.h"

namespace ocl::winograd {

enum class Pass { y, x, w };

// Whether the convolution can be computed this way, and faster than directly.
bool suits(const Convolution& conv, Pass pass);

void compute_y(const Convolution& conv, const at::Tensor& bias);
void compute_x(const Convolution& conv, const at::Tensor& bias);
void compute_w(const Convolution& conv);

}  // namespace ocl::winograd
