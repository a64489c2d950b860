// The OpenCL devices that this process uses, and what each can do.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/properties.h"

namespace ocl {

class Device {
 public:
  Device(int index, cl_device_id id, Properties properties);

  // After a failure to compile: raises if a full disk explains it.
  void check_room_to_compile() const;

  // Created on first use, so that listing devices claims none of them.
  cl_context context();

  // For work that should not wait behind any stream's.
  cl_command_queue spare_queue();

  cl_platform_id platform() const;

  const int index;
  const cl_device_id id;
  const Properties properties;
  const std::string label;  // for messages
  // The work-items in a group of the gpu schedule, unless a kernel takes fewer: a power of two.
  const int group_size;
  // Whether it has had a buffer above the usual cap, which every kernel must then be built for.
  std::atomic<bool> has_large_buffers = false;
  // Whether its driver has given a program's binary, without which a child compiles in vain.
  std::atomic<bool> has_given_binary = false;

 private:
  std::mutex mutex_;
  Handle<cl_context> context_;
  Handle<cl_command_queue> spare_queue_;
};

// The first `counted` of the `listed` devices are the ones to spread work over; see discovery.h.
struct DeviceCounts {
  int counted = 0, listed = 0;
};

// Until OpenCL has started, a child process does the counting: PyTorch asks even in programs that
// use only the CPU, and a driver brings threads, memory and a ban on fork().
DeviceCounts device_counts() noexcept;

// These start OpenCL on their first call.
DeviceCounts count_devices_here() noexcept;
Device& device(int index);  // throws, with the cause, unless the device exists
std::string why_no_device();
bool is_no_device_news();  // a setting is at fault, or the machine has a GPU
const std::vector<std::string>& devices_passed_over();
const std::vector<std::string>& gpus_not_listed();

// Whether devices have been listed; never starts OpenCL.
bool started();

// So that this process loads no driver. The answer is cached on disk. There is none if the child
// cannot start; a crash counts as zero.
std::optional<DeviceCounts> count_devices_in_child() noexcept;

}  // namespace ocl
