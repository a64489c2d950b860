#include "device/memory_history.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include <chrono>

namespace ocl {
namespace {

// Every allocation reads these, so they need no lock.
std::atomic<size_t> most_events = 0;
std::atomic<MemoryHistory::Stacks> stacks = MemoryHistory::Stacks::none;
std::atomic<bool> cpp_frames = false;

std::mutex settings_mutex;
auto* const skipped = new std::set<std::string, std::less<>>;  // tensors are freed during exit too

}  // namespace

void MemoryHistory::configure(Options options) {
  std::lock_guard lock(settings_mutex);
  most_events = options.most_events;
  stacks = options.stacks;
  cpp_frames = options.cpp_frames;
  *skipped = std::move(options.skipped);
}

CallStack MemoryHistory::call_stack(Stacks purpose) {
  if (stacks < purpose) return nullptr;
  return torch::CapturedTraceback::gather(/*python=*/true, /*script=*/true, cpp_frames);
}

void MemoryHistory::note(MemoryEvent event) {
  if (!most_events) return;
  std::lock_guard lock(settings_mutex);
  if (skipped->contains(event.action)) return;
  if (stacks < Stacks::allocations) event.stack = nullptr;
  auto now = std::chrono::system_clock::now().time_since_epoch();
  event.microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
  events.push_back(std::move(event));
  while (events.size() > most_events) events.pop_front();
}

}  // namespace ocl
