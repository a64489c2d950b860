#include "runtime/faults.h"

#include <ATen/record_function.h>
#include <c10/util/Exception.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <map>

namespace ocl {
namespace {

struct Notice {
  std::string text;
  std::set<ThreadId> suspects, told;  // a suspect leaves the first when it is told
  ThreadId youngest = 0;              // of the threads that had used a device by then
};

struct Board {
  std::mutex mutex;
  std::vector<std::string> messages;
  std::set<ThreadId> living;
  ThreadId youngest = 0;
  std::map<int, Notice> notices;  // by device
};

// Never destroyed, as threads may outlast the program's statics.
Board& board() {
  static auto* only = new Board;
  return *only;
}

struct Presence {
  const ThreadId id = at::RecordFunction::currentThreadId();

  Presence() {
    std::lock_guard lock(board().mutex);
    board().living.insert(id);
    board().youngest = std::max(board().youngest, id);
  }
  ~Presence() {
    if (in_bad_fork()) return;
    std::lock_guard lock(board().mutex);
    board().living.erase(id);
  }
};

}  // namespace

ThreadId acting_thread() {
  if (auto node = torch::autograd::get_current_node()) return node->thread_id();
  thread_local Presence own;
  return own.id;
}

int64_t fault_code(std::string_view message) {
  std::lock_guard lock(board().mutex);
  std::vector<std::string>& messages = board().messages;
  int64_t place = std::ranges::find(messages, message) - messages.begin();
  if (place == std::ssize(messages)) messages.emplace_back(message);
  return ~place;
}

std::string describe_fault(const Device& device, int64_t index, int64_t size) {
  if (size < 0) {
    std::lock_guard lock(board().mutex);
    return c10::str(board().messages.at(~size),
                    " (found by an earlier operator on ocl:", device.index,
                    ", whose result is not valid)");
  }
  return c10::str("index ", index, " is out of bounds for a dimension of size ", size,
                  ". An earlier operator on ocl:", device.index,
                  " met it and skipped it, so that operator's result is not valid.");
}

void announce_fault(const Device& device, std::string text, std::set<ThreadId> suspects) {
  suspects.insert(acting_thread());
  std::lock_guard lock(board().mutex);
  Notice& notice = board().notices[device.index];
  for (ThreadId earlier : notice.suspects) {
    if (board().living.contains(earlier)) suspects.insert(earlier);
  }
  notice = {std::move(text), std::move(suspects), {}, board().youngest};
}

void raise_announced_fault(const Device& device) {
  ThreadId self = acting_thread();
  std::lock_guard lock(board().mutex);
  auto found = board().notices.find(device.index);
  if (found == board().notices.end()) return;
  Notice& notice = found->second;
  // A suspect that has ended will never be told, and must not fail every new thread for ever.
  auto concerns = [&](ThreadId suspect) {
    return self <= notice.youngest || board().living.contains(suspect);
  };
  if (std::ranges::none_of(notice.suspects, concerns) || !notice.told.insert(self).second) return;
  notice.suspects.erase(self);
  TORCH_CHECK(false, notice.text);
}

}  // namespace ocl
