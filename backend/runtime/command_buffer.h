// A fixed run of launches that the driver takes in one call, through cl_khr_command_buffer.
#pragma once

#include <span>

#include "runtime/launch.h"

namespace ocl {

class CommandBuffer {
 public:
  // Null if the driver lacks the extension or refuses these launches.
  static std::unique_ptr<CommandBuffer> create(Queue& queue, std::span<const Call> calls);
  ~CommandBuffer();

  // False, having queued nothing, if the driver will not take it now.
  bool try_issue();

 private:
  CommandBuffer(Queue& queue, size_t launches) : queue_(queue), launches_(launches) {}

  Queue& queue_;
  const size_t launches_;
  double work_ = 0;
  cl_command_queue lane_ = nullptr;
  bool reports_faults_ = false;
  void* handle_ = nullptr;
  cl_int (*enqueue_)(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*, cl_event*);
  cl_int (*release_)(void*);
};

}  // namespace ocl
