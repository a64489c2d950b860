#include "runtime/trace.h"

#include <c10/util/ScopeExit.h>

#include <chrono>
#include <cmath>
#include <functional>
#include <utility>

namespace ocl::trace {
namespace {

std::mutex mutex;
// Never destroyed, like the drivers' other objects. A span's start is still the time of its
// queuing.
auto& recorded = *new std::vector<std::pair<Span, Handle<cl_event>>>;

thread_local Stopwatch* running = nullptr;

bool read_time(cl_event event, cl_profiling_info moment, cl_ulong& time) {
  return !api().clGetEventProfilingInfo(event, moment, sizeof time, &time, nullptr);
}

}  // namespace

std::atomic<bool> recording = false;
thread_local std::vector<uint64_t> causes;

Command::Command(std::string_view name, bool is_copy, const Device& device, int stream) {
  if (!recording_) return;
  std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  span_ = {std::string(name), is_copy, device.index, stream, causes.empty() ? 0 : causes.back(),
           now.count(),       0};
}

Command::~Command() {
  if (!event_) return;
  if (!recording_) {
    running->events_.push_back({event_, Release{}});
    return;
  }
  std::lock_guard lock(mutex);
  recorded.emplace_back(std::move(span_), event_);
}

void Stopwatch::run(c10::function_ref<void()> work) {
  auto stop = c10::make_scope_exit([outer = std::exchange(running, this)] { running = outer; });
  work();
}

bool Stopwatch::is_running() { return running; }

std::optional<double> Stopwatch::seconds() const {
  constexpr double kGap = 3e-6;  // between two commands
  if (events_.empty()) return NAN;
  double total = 0;
  for (const auto& event : events_) {
    cl_int status = CL_COMPLETE;
    api().clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                         nullptr);
    if (status > CL_COMPLETE) return std::nullopt;
    cl_ulong start, end;
    if (!read_time(event.get(), CL_PROFILING_COMMAND_START, start) ||
        !read_time(event.get(), CL_PROFILING_COMMAND_END, end) || end < start) {
      return NAN;
    }
    total += (end - start) * 1e-9 + kGap;
  }
  return total;
}

std::vector<Span> take() {
  std::lock_guard lock(mutex);
  std::vector<Span> spans;
  for (auto& [span, event] : std::exchange(recorded, {})) {
    // The device has a clock of its own, which the moment of queuing ties to the host's.
    cl_ulong queued, start, end;
    auto read = std::bind_front(read_time, event.get());
    if (read(CL_PROFILING_COMMAND_QUEUED, queued) && read(CL_PROFILING_COMMAND_START, start) &&
        read(CL_PROFILING_COMMAND_END, end)) {
      span.start += start - queued;
      span.end = span.start + (end - start);
      spans.push_back(std::move(span));
    }
  }
  return spans;
}

}  // namespace ocl::trace
