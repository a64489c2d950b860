// Turning an OpenCL program's source or binary into a program, in this process.
#pragma once

#include "runtime/device.h"

namespace ocl {

// What a driver is asked to compile. `name` is its kernel's.
struct Source {
  std::string name, text, options;
  bool is_ours = true;

  // Its key in the disk cache.
  std::string key(const Device& device) const;
};

// Raises with the compiler's log.
Handle<cl_program> from_source(Device& device, const Source& source);

// Raises if the program has no such kernel.
Handle<cl_kernel> kernel_of(const Device& device, cl_program program, const std::string& name);

// Null if the driver refuses it.
Handle<cl_program> from_binary(Device& device, const std::string& binary, const Source& source);

// Empty if the driver offers none. Ask once the kernel exists, because Mali compiles only then.
std::string binary_of(cl_program program);

// Hold this from a last look in the cache until the binary is stored. PoCL makes a binary by
// walking a folder that all processes share, and crashes if another one compiles the same program
// there.
std::shared_ptr<void> turn_to_compile(const Device& device, const Source& source);

}  // namespace ocl
