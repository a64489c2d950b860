#include "runtime/recording.h"

#include <c10/util/Exception.h>

#include "runtime/backlog.h"
#include "runtime/settings.h"
#include "runtime/trace.h"

namespace ocl {
namespace {

// Replays that take turns between the list and the command buffers, to see which is faster.
constexpr int kTrials = 6;

std::mutex captures_mutex;
std::atomic<int> capture_count = 0;  // spares every launch the lock
auto& captures = *new std::map<const Device*, std::shared_ptr<Recording>>;

// A command buffer fixes its arguments, and offers no point at which a watchdog is satisfied.
bool suits_buffer(const Call& call) { return !call.draw && !call.grid.is_split(); }

}  // namespace

thread_local std::string outermost_operator;

Recording::Recording(Device& device) : device(device) {
  std::string asked = setting_choice("TORCH_OCL_REPLAY", {"auto", "list", "buffer"});
  method_ = asked == "list" || !device.properties.has_command_buffers ? Method::list
            : asked == "buffer"                                       ? Method::buffer
                                                                      : Method::undecided;
}

std::shared_ptr<Recording> Recording::begin(Queue& queue) {
  TORCH_CHECK(!of(queue.device), "Another graph is already being captured on ", queue.device.label);
  std::shared_ptr<Recording> recording(new Recording(queue.device));
  recording->join(queue);
  std::lock_guard lock(captures_mutex);
  TORCH_CHECK(captures.emplace(&queue.device, recording).second,
              "Another thread has just begun a capture on ", queue.device.label);
  ++capture_count;
  return recording;
}

void Recording::end() {
  std::lock_guard lock(captures_mutex);
  capture_count -= captures.erase(&device);
}

std::shared_ptr<Recording> Recording::of(const Device& device) {
  if (capture_count == 0) return nullptr;
  std::lock_guard lock(captures_mutex);
  auto found = captures.find(&device);
  return found == captures.end() ? nullptr : found->second;
}

std::shared_ptr<Recording> Recording::of(const Queue& queue) {
  std::shared_ptr<Recording> recording = of(queue.device);
  if (!recording) return nullptr;
  std::lock_guard lock(recording->mutex_);
  return recording->members_.contains(&queue) ? recording : nullptr;
}

void Recording::join(const Queue& queue) {
  if (&queue.device != &device) refuse("makes another device wait for the captured one");
  std::lock_guard lock(mutex_);
  members_.insert(&queue);
}

void Recording::add(Call call, Handle<cl_kernel> kernel) {
  std::lock_guard lock(mutex_);
  Run* run = steps_.empty() ? nullptr : std::get_if<Run>(&steps_.back());
  if (!run || suits_buffer(run->calls[0]) != suits_buffer(call)) {
    run = &std::get<Run>(steps_.emplace_back(Run{}));
  }
  run->calls.push_back(std::move(call));
  kernels_.push_back(std::move(kernel));
}

void Recording::add(const char* label, std::function<void(Queue&)> step) {
  std::lock_guard lock(mutex_);
  steps_.emplace_back(Other{label, std::move(step)});
}

void Recording::touch(const Buffer& buffer, const void* address) {
  std::lock_guard lock(touching_);
  touched_.insert(address);
  cl_mem memory = buffer.memory.get();
  if (buffers_.contains(memory)) return;
  OCL_CALL(device.label, clRetainMemObject, memory);  // it may be another library's
  buffers_[memory].reset(memory);
}

bool Recording::touches(const char* begin, size_t size) {
  std::lock_guard lock(touching_);
  return touched_.lower_bound(begin) != touched_.lower_bound(begin + size);
}

void Recording::refuse(std::string_view what) {
  std::string cause =
      c10::str(outermost_operator.empty() ? "This call" : outermost_operator, " ", what);
  std::lock_guard lock(mutex_);
  if (failure_.empty()) failure_ = cause;
  TORCH_CHECK(false, cause,
              ", which a graph cannot replay. Move it out of the capture on ocl:", device.index,
              ", and capture again.");
}

bool Recording::was_refused() {
  std::lock_guard lock(mutex_);
  return !failure_.empty();
}

void refuse_if_capturing(const Queue& queue, std::string_view what) {
  if (auto recording = Recording::of(queue)) recording->refuse(what);
}

void Recording::make_buffers(Queue& queue) {
  bound_ = &queue;
  bool any = false;
  for (auto& step : steps_) {
    Run* run = std::get_if<Run>(&step);
    if (!run || !suits_buffer(run->calls[0])) continue;
    any |= bool(run->buffer = CommandBuffer::create(queue, run->calls));
  }
  if (!any) method_ = Method::list;
}

void Recording::issue(Queue& queue, Method method) {
  // A profile needs an event for each launch.
  bool buffered = method == Method::buffer && bound_ == &queue && !trace::recording;
  for (auto& step : steps_) {
    Run* run = std::get_if<Run>(&step);
    if (!run) {
      std::get<Other>(step).issue(queue);
    } else if (!(buffered && run->buffer && run->buffer->try_issue())) {
      for (const Call& call : run->calls) call.issue(queue);
    }
  }
  queue.start();
}

// Real replays are timed, since running the commands for a trial would change tensors.
void Recording::issue_timed(Queue& queue) {
  int turn = trials_++ % 2;
  queue.drain();
  auto start = std::chrono::steady_clock::now();
  issue(queue, turn ? Method::buffer : Method::list);
  queue.drain();
  best_[turn] = std::min<std::chrono::duration<double>>(best_[turn],
                                                        std::chrono::steady_clock::now() - start);
  if (trials_ == kTrials) method_ = best_[1] < best_[0] ? Method::buffer : Method::list;
}

void Recording::replay(Queue& queue) {
  refuse_if_capturing(queue, "replays another graph");
  backlog::settle(device);
  std::lock_guard lock(mutex_);
  TORCH_CHECK(failure_.empty(), "This graph cannot be replayed, as its capture failed: ", failure_);
  if (method_ != Method::list && !bound_) make_buffers(queue);
  bool is_fair = bound_ == &queue && !trace::recording;
  if (method_ == Method::undecided && is_fair) return issue_timed(queue);
  issue(queue, method_);
}

std::string Recording::describe() {
  std::lock_guard lock(mutex_);
  std::string text = method_ == Method::buffer ? "replayed through command buffers\n"
                     : method_ == Method::list ? "replayed from a list\n"
                                               : "not yet timed\n";
  for (auto& step : steps_) {
    if (Run* run = std::get_if<Run>(&step)) {
      for (const Call& call : run->calls) text.append(call.label).append("\n");
    } else {
      text.append(std::get<Other>(step).label).append("\n");
    }
  }
  return text;
}

}  // namespace ocl
