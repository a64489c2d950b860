// A kernel's arguments, and its way into a queue.
#pragma once

#include "runtime/program.h"
#include "runtime/queue.h"

namespace ocl {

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

// Sets a kernel's arguments in order, then queues it, or adds it to the capture or the backlog.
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

  // A value, or with none a size of local memory.
  struct Argument {
    size_t size;
    std::string value;
  };

  void postpone(Queue& queue);

  Kernel& kernel_;
  const bool is_late_;  // it goes into the backlog, with `late_` for its arguments
  std::vector<Argument> late_;
  std::unique_lock<std::mutex> lock_;
  Handle<cl_kernel> own_;  // during a capture, so that the arguments last
  Call call_;
  cl_uint next_ = 0;
  size_t local_arguments_ = 0;  // in bytes
};

}  // namespace ocl
