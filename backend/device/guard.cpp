#include "device/guard.h"

namespace ocl {

void Devices::refuse(const char* argument, c10::Device device) const {
  TORCH_CHECK(false, "Expected all tensors to be on the same device, but ", op_, " got ", first_,
              " on ", *device_, " and ", argument, " on ", device);
}

OperatorScope::OperatorScope(const Devices& devices) : device_(devices.device()) {}
OperatorScope::~OperatorScope() = default;

}  // namespace ocl
