// The launches and copies of a captured step, which can be queued again any number of times.
#pragma once

#include <chrono>
#include <map>
#include <set>
#include <variant>

#include "runtime/command_buffer.h"

namespace ocl {

// Streams that join a capture add to one list, whose order then satisfies all their events.
class Recording {
 public:
  // A device has one capture at a time.
  static std::shared_ptr<Recording> begin(Queue& queue);
  void end();

  // Null unless a capture is under way there.
  static std::shared_ptr<Recording> of(const Device& device);
  static std::shared_ptr<Recording> of(const Queue& queue);

  void join(const Queue& queue);
  void add(Call call, Handle<cl_kernel> kernel);
  void add(const char* label, std::function<void(Queue&)> step);  // what is not a launch

  // Notes memory that a command uses, which the allocator then does not hand out again.
  void touch(const Buffer& buffer, const void* address);
  bool touches(const char* begin, size_t size);

  // Spoils the capture, and throws.
  [[noreturn]] void refuse(std::string_view what);
  bool was_refused();

  void replay(Queue& queue);

  // A line for each command, after one that says how they are replayed.
  std::string describe();

  Device& device;

 private:
  struct Run {
    std::vector<Call> calls;
    std::unique_ptr<CommandBuffer> buffer = nullptr;
  };
  struct Other {
    const char* label;
    std::function<void(Queue&)> issue;
  };
  enum class Method { undecided, list, buffer };

  explicit Recording(Device& device);
  void issue(Queue& queue, Method method);
  void make_buffers(Queue& queue);
  void issue_timed(Queue& queue);

  std::mutex mutex_, touching_;  // the allocator asks about touches while a replay may be waiting
  std::set<const Queue*> members_;
  std::vector<std::variant<Run, Other>> steps_;
  std::vector<Handle<cl_kernel>> kernels_;
  std::set<const void*> touched_;
  std::map<cl_mem, Handle<cl_mem>> buffers_;
  std::string failure_;

  Method method_;
  Queue* bound_ = nullptr;  // the queue of the command buffers
  int trials_ = 0;
  std::chrono::duration<double> best_[2] = {std::chrono::hours(1), std::chrono::hours(1)};
};

// Refuses something that a replay could not repeat, if the queue is being captured.
void refuse_if_capturing(const Queue& queue, std::string_view what);

// The operator that this thread's caller asked for; known only during a capture.
extern thread_local std::string outermost_operator;

}  // namespace ocl
