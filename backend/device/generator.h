// Random number generators: a Philox seed, and how many of its counters are used up.
#pragma once

#include <ATen/core/Generator.h>

#include "kernels/arguments.h"

namespace ocl {

const at::Generator& default_generator(c10::DeviceIndex index);
at::Generator new_generator(c10::DeviceIndex index);

// Seeds every device's default generator, without starting OpenCL.
void seed_default_generators(uint64_t seed);

// Takes the next subsequence of the generator, or of the current device's default one.
Philox next_subsequence(const std::optional<at::Generator>& generator);

}  // namespace ocl
