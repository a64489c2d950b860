// Kernels, compiled on first use.
#pragma once

#include <c10/util/Exception.h>
#include <c10/util/FunctionRef.h>

#include <array>
#include <functional>
#include <string_view>

#include "runtime/compilers.h"

namespace ocl {

// Thrown, before anything is queued, for a work-group that needs more registers or local memory
// than the device has. A smaller one may fit.
struct Oversized : c10::Error {
  explicit Oversized(std::string message) : Error(std::move(message)) {}
};

// Thrown for a risky kernel that the driver could not compile, or crashed on.
struct NotBuilt {
  std::string reason;
};

// Thrown for a kernel that is not compiled yet, where the caller would rather not wait.
struct NotReady {};

// While it lives, says what this thread does about a kernel that is in no cache.
class Haste {
 public:
  enum Kind {
    usual,   // it has a child compile the kernel and goes on, if the backlog is open; or else waits
    waits,   // for code that may be at fault, which must raise at once
    asks,    // it has a child compile the kernel when there is time, and throws NotReady
    orders,  // the same without delay, if children compile side by side; or else it waits
    looks,   // it only throws NotReady
  };

  explicit Haste(Kind kind) : outer_(std::exchange(of_thread(), kind)) {}
  Haste(const Haste&) = delete;
  ~Haste() { of_thread() = outer_; }

  static Kind current() { return of_thread(); }

 private:
  static Kind& of_thread();
  const Kind outer_;
};

class Kernel;

// Gives a kernel that takes the same arguments and work-items as one that did not build, and why.
using Substitute = std::function<Kernel&(const std::string& reason)>;

// The kernel `name` of a file under kernels/, compiled after the `defines` lines. With no file,
// those are a user's whole program.
struct KernelRequest {
  std::string_view file, name, defines;
  bool many_registers = false;             // see Registers in quirks.h
  std::string_view generated = {};         // more source, which follows the file
  std::string_view dtype = {}, code = {};  // for its label
  // A risky kernel is compiled in a child. Its launches can wait in the backlog only if it has a
  // substitute.
  bool is_risky = false;
  c10::function_ref<Substitute()> make_substitute = {};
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

  static Kernel& find_or_add(Device& device, const KernelRequest& request);
  bool may_come_late() const;
  bool is_compiled() const;  // so that finish() will not have to wait for a child
  void provide(const KernelRequest& request);
  void finish();
  Kernel& finished_or_substitute(size_t group_size);
  void ask_child(bool is_urgent);
  bool load(const std::string& binary);
  void become_ready();
  void note_use();

  const std::string file_, name_, defines_, generated_;
  const bool many_registers_, is_for_large_buffers_, is_risky_;
  std::atomic<bool> is_ready_ = false;
  mutable std::recursive_mutex building_;  // guards these five
  Source source_;
  std::shared_future<Built> elsewhere_;
  Substitute substitute_;
  bool is_urgent_ = false, is_noted_ = false;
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
