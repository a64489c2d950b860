// Records when the device ran each command, for a profiler.
#pragma once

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

// Lives while one command is queued, and keeps its event if a trace is being recorded.
class Command {
 public:
  Command(std::string_view name, bool is_copy, const Device& device, int stream);
  ~Command();

  cl_event* event() { return recording_ ? &event_ : nullptr; }

 private:
  const bool recording_ = recording.load(std::memory_order_relaxed);
  cl_event event_ = nullptr;
  Span span_;
};

// Gives and forgets what was recorded. The queues must have been drained.
std::vector<Span> take();

}  // namespace ocl::trace
