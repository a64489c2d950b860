#include "runtime/trace.h"

#include <chrono>
#include <utility>

namespace ocl::trace {
namespace {

std::mutex mutex;
// Never destroyed, like the drivers' other objects. A span's start is still the time of its
// queuing.
auto& recorded = *new std::vector<std::pair<Span, Handle<cl_event>>>;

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
  std::lock_guard lock(mutex);
  recorded.emplace_back(std::move(span_), event_);
}

std::vector<Span> take() {
  std::lock_guard lock(mutex);
  std::vector<Span> spans;
  for (auto& [span, event] : std::exchange(recorded, {})) {
    // The device has a clock of its own, which the moment of queuing ties to the host's.
    cl_ulong queued, start, end;
    auto read = [&](cl_profiling_info moment, cl_ulong& time) {
      return !api().clGetEventProfilingInfo(event.get(), moment, sizeof time, &time, nullptr);
    };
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
