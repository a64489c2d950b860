// The gpu schedule's depthwise convolution of dense images, in either memory format.
#pragma once

#include "engines/convolution/convolve.h"

namespace ocl::depthwise {

// Each returns false, having done nothing, for a convolution that is not its kind.
bool try_y(const Convolution& conv, const at::Tensor& bias);
bool try_x(const Convolution& conv, const at::Tensor& bias);
bool try_w(const Convolution& conv);

}  // namespace ocl::depthwise
