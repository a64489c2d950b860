// Launches that wait on the host for programs that are still being compiled. Meanwhile the caller
// runs ahead, and so asks for its later programs too, which then compile side by side.
#pragma once

#include <functional>

#include "runtime/device.h"

namespace ocl::backlog {

// Whether a launch may wait so. If its program then fails to build, nothing behind it can run. So
// that is for the start of a process only, and never again once it has happened.
bool is_open(const Device& device);
void close();

bool is_empty(const Device& device);

// `is_ready` tells whether `prepare` would have to wait. If `prepare` raises, the launch stays.
struct Entry {
  std::function<bool()> is_ready;
  std::function<void()> prepare, issue;
};
void add(const Device& device, Entry entry);

// Queues every launch that waits. Any other command, and any release of memory, must follow this.
void settle(const Device& device);
void settle_quietly(const Device& device) noexcept;

// The same, as far as it need not wait.
void advance(const Device& device);

}  // namespace ocl::backlog
