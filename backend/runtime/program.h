// Kernels, compiled on first use, and their launches.
#pragma once

#include <c10/util/Exception.h>

#include <array>
#include <functional>
#include <string_view>

#include "runtime/queue.h"

namespace ocl {

// Thrown, before anything is queued, for a work-group that needs more registers or local memory
// than the device has. A smaller one may fit.
struct Oversized : c10::Error {
  explicit Oversized(std::string message) : Error(std::move(message)) {}
};

// The kernel `name` of a file under kernels/, compiled after the `defines` lines. With no file,
// those are a user's whole program.
struct KernelRequest {
  std::string_view file, name, defines;
  bool many_registers = false;             // see Registers in quirks.h
  std::string_view generated = {};         // more source, which follows the file
  std::string_view dtype = {}, code = {};  // for its label
};

class Kernel {
 public:
  static Kernel& get(Device& device, const KernelRequest& request);

  // Throws Oversized. The driver is not left to find out: ROCm would drop the launch in silence.
  void check_fits(size_t group_size, size_t local_arguments = 0) const;

  // What its attribute reqd_work_group_size says.
  std::array<size_t, 3> required_group() const;

  Device& device;
  const std::string label;  // for a profile

 private:
  friend class Launch;
  Kernel(Device& device, const KernelRequest& request, bool subgroups);

  // This kernel, or its build for large buffers once the device has had one.
  Kernel& current();

  const std::string file_, name_, defines_, generated_;
  const bool many_registers_, is_for_large_buffers_;
  std::atomic<Kernel*> for_large_buffers_ = nullptr;
  size_t most_items_ = 0, local_bytes_ = 0;  // of a work-group; zero if the driver does not say
  std::mutex mutex_;  // a cl_kernel holds its arguments, so one launch is prepared at a time
  Handle<cl_program> program_;
  Handle<cl_kernel> kernel_;
  // The arguments that it holds, which need not be set again. They are forgotten whenever a buffer
  // is made, as that may get the handle of one that is gone.
  std::vector<std::string> held_;
  uint64_t buffers_made_ = 0;
};

// Gives the next seed and offset of a random generator.
using NextState = std::function<std::array<uint64_t, 2>()>;

// A launch, with the arguments that depend on when and where it is queued.
struct Call {
  cl_kernel kernel;
  std::string_view label;
  Grid grid = {};
  std::optional<cl_uint> faults_at = {};
  NextState draw = {};
  cl_uint draw_at = 0;

  void bind(Queue& queue) const;  // sets those arguments
  void issue(Queue& queue) const;
};

// Sets a kernel's arguments in order, then queues it, or adds it to the queue's capture.
class Launch {
 public:
  explicit Launch(Kernel& kernel);

  // With no data, it is a size of local memory.
  void bytes(const void* data, size_t size);

  // Two arguments: the buffer that holds `address`, and its offset there in elements.
  void pointer(const void* address, size_t element_size);

  // The same two for the queue's record of faults.
  void faults();

  // A generator's state, which each replay draws anew.
  void random(NextState draw);

  // `work` is about how many operations all the groups do, if that is far more than a few hundred
  // for each work-item. A long launch is queued in pieces, for the sake of display watchdogs.
  void submit(Queue& queue, size_t groups, size_t group_size, double work = 0);

  // For a user's kernel. Its group's size is left to the driver, as NVIDIA's and AMD's accept
  // larger groups than they report.
  void submit(Queue& queue, Grid grid);

 private:
  // Moves on to the next argument, and gives the record of what the kernel holds for it.
  std::string& take_argument();

  Kernel& kernel_;
  std::lock_guard<std::mutex> lock_;
  Handle<cl_kernel> own_;  // during a capture, so that the arguments last
  Call call_;
  cl_uint next_ = 0;
  size_t local_arguments_ = 0;  // in bytes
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
