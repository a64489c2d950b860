// Intel GPUs give a thread 128 registers, too few for an 8x8 tile. Those since Xe-HPG offer twice
// as many to a kernel that asks, at the price of half the threads.
// The GPUs of phones and small boards have fewer still.
#pragma once

#include "runtime/device.h"

namespace ocl {

enum class Registers { scarce, few, on_request, many };

Registers registers_of(const Device& device);

}  // namespace ocl
