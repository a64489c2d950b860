// What the allocator has done and who asked for it, kept only on request, for memory snapshots.
#pragma once

#include <c10/core/Allocator.h>

#include <deque>
#include <set>

namespace ocl {

// A torch::CapturedTraceback, or null.
using CallStack = std::shared_ptr<c10::GatheredContext>;

struct MemoryEvent {
  std::string_view action;  // by the name that PyTorch's snapshots give it
  const void* address;
  size_t size;
  int stream;
  uint64_t graph_pool;
  CallStack stack;
  size_t device_free = 0;  // for "oom"
  int64_t microseconds = 0;
};

// One device's latest events. Its owner guards it.
class MemoryHistory {
 public:
  // What keeps a call stack. Each includes those before it.
  enum class Stacks { none, blocks, allocations, frees };

  struct Options {
    size_t most_events = 0;
    Stacks stacks = Stacks::none;
    bool cpp_frames = false;
    std::set<std::string, std::less<>> skipped = {};  // actions
  };

  // For all devices.
  static void configure(Options options);

  // The caller's, if stacks are kept for this purpose. It may take the GIL, so hold no lock.
  static CallStack call_stack(Stacks purpose);

  void note(MemoryEvent event);

  std::deque<MemoryEvent> events;
};

}  // namespace ocl
