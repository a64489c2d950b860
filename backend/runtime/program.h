// Kernels, compiled on first use, and their launches.
#pragma once

#include <string_view>

#include "runtime/queue.h"

namespace ocl {

class Kernel {
 public:
  // The kernel `name` of a file under kernels/, compiled after the `defines` lines. With no
  // file, those are a user's whole program.
  static Kernel& get(Device& device, std::string_view file, std::string_view name,
                     std::string_view defines);

  Device& device;
  const std::string label;  // for a profile

 private:
  friend class Launch;
  Kernel(Device& device, std::string_view file, const std::string& name, std::string_view defines);

  std::mutex mutex_;  // a cl_kernel holds its arguments, so one launch is prepared at a time
  Handle<cl_program> program_;
  Handle<cl_kernel> kernel_;
};

// Sets a kernel's arguments in order, then queues it.
class Launch {
 public:
  explicit Launch(Kernel& kernel) : kernel_(kernel), lock_(kernel.mutex_) {}

  void bytes(const void* data, size_t size);

  // Two arguments: the buffer that holds `address`, and its offset there in elements.
  void pointer(const void* address, size_t element_size);

  void submit(Queue& queue, size_t groups, size_t group_size);
  void submit(Queue& queue, const Grid& grid);

 private:
  Kernel& kernel_;
  std::lock_guard<std::mutex> lock_;
  cl_uint next_ = 0;
};

// A line for each parameter of a user's kernel: its address space, name and type. It is cached.
std::string describe_parameters(Device& device, const std::string& name, const std::string& source);

struct CacheStats {
  uint64_t builds = 0, hits = 0;
  double build_seconds = 0;
};

CacheStats kernel_cache_stats();

// The name and whole source of every kernel that this process has used.
std::vector<std::pair<std::string, std::string>> used_sources();

}  // namespace ocl
