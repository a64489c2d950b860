// Records when the device ran each command, for a profiler or for the tuner.
#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>

#include "runtime/device.h"

namespace ocl::trace {

struct Span {
  std::string name;
  bool is_copy;
  int device, stream;
  uint64_t cause;      // the innermost of the queuing thread's causes
  int64_t start, end;  // nanoseconds of the system clock
};

extern std::atomic<bool> recording;

// The operators that this thread is inside.
extern thread_local std::vector<uint64_t> causes;

// Adds up the device's time for the commands that this thread queues within run().
class Stopwatch {
 public:
  void run(c10::function_ref<void()> work);
  static bool is_running();

  // None until they are done, and NaN if the driver does not tell.
  std::optional<double> seconds() const;

 private:
  friend class Command;
  std::vector<std::shared_ptr<_cl_event>> events_;
};

// Whether this thread's commands are being timed, in either way.
inline bool is_watched() { return recording || Stopwatch::is_running(); }

// Lives while one command is queued, and keeps its event if a trace is being recorded.
class Command {
 public:
  Command(std::string_view name, bool is_copy, const Device& device, int stream);
  ~Command();

  cl_event* event() { return recording_ || Stopwatch::is_running() ? &event_ : nullptr; }

 private:
  const bool recording_ = recording.load(std::memory_order_relaxed);
  cl_event event_ = nullptr;
  Span span_;
};

// Gives and forgets what was recorded. The queues must have been drained.
std::vector<Span> take();

}  // namespace ocl::trace
