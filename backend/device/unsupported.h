#pragma once

#include <c10/core/ScalarType.h>

#include <stdexcept>

namespace ocl {

// Thrown by a kernel that cannot serve its arguments, before it has changed any of them.
// guarded() then takes the CPU fallback.
struct Unsupported : std::runtime_error {
  using runtime_error::runtime_error;

  explicit Unsupported(c10::ScalarType dtype)
      : runtime_error(c10::str("has no OpenCL kernel for ", c10::getDtypeNames(dtype).first)) {}
};

}  // namespace ocl
