// What surrounds every operator, in whichever way it is registered.
#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include "device/unsupported.h"

namespace ocl {

// Finds the device of an operator's arguments.
class Devices {
 public:
  // With an operator's name, it checks that there is only one, and names two that differ. Without,
  // it takes the first of ours.
  explicit Devices(const char* op = nullptr) : op_(op) {}

  Devices& add(const char* argument, c10::Device device) {
    if (!device_ && (op_ || device.is_privateuseone())) device_ = device, first_ = argument;
    if (op_ && device != *device_) refuse(argument, device);
    return *this;
  }

  Devices& add(const char* argument, const at::Tensor& tensor) {
    return tensor.defined() ? add(argument, tensor.device()) : *this;
  }

  template <class Value>
  Devices& add(const char* argument, const std::optional<Value>& value) {
    return value ? add(argument, *value) : *this;
  }

  Devices& add(const char* argument, const at::ITensorListRef& tensors) {
    for (const at::Tensor& tensor : tensors) add(argument, tensor);
    return *this;
  }

  std::optional<c10::Device> device() const { return device_; }

 private:
  [[noreturn]] void refuse(const char* argument, c10::Device device) const;

  const char *op_, *first_ = nullptr;
  std::optional<c10::Device> device_;
};

// Makes the arguments' device current. Autocast is off, as the operators that one of ours calls
// must keep the dtypes that it chose. It is not inline, since hundreds of copies would slow the
// build.
class OperatorScope {
 public:
  explicit OperatorScope(const Devices& devices);
  ~OperatorScope();

 private:
  c10::OptionalDeviceGuard device_;
  c10::impl::ExcludeDispatchKeyGuard plain_{c10::DispatchKey::AutocastPrivateUse1};
};

// Computes in that scope, and falls back if a kernel cannot serve the arguments.
decltype(auto) guarded(const Devices& devices, auto compute, auto fall_back) {
  OperatorScope scope(devices);
  try {
    return compute();
  } catch (const Unsupported&) {
    return fall_back();
  }
}

}  // namespace ocl
