#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/Tensor.h>

namespace ocl {

// Checks that an operator's tensors share a device, and names the two that do not.
class SameDevice {
 public:
  explicit SameDevice(const char* op) : op_(op) {}

  SameDevice& add(const char* argument, const at::Tensor& tensor) {
    if (!tensor.defined()) return *this;
    if (!device_) {
      device_ = tensor.device();
      first_ = argument;
    }
    TORCH_CHECK(tensor.device() == *device_, "Expected all tensors to be on the same device, but ",
                op_, " got ", first_, " on ", *device_, " and ", argument, " on ", tensor.device());
    return *this;
  }

  SameDevice& add(const char* argument, const std::optional<at::Tensor>& tensor) {
    return tensor ? add(argument, *tensor) : *this;
  }

  SameDevice& add(const char* argument, const at::ITensorListRef& tensors) {
    for (const at::Tensor& tensor : tensors) add(argument, tensor);
    return *this;
  }

  std::optional<c10::Device> device() const { return device_; }

 private:
  const char *op_, *first_ = nullptr;
  std::optional<c10::Device> device_;
};

}  // namespace ocl
