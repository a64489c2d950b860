#include "runtime/backlog.h"

#include <c10/util/ScopeExit.h>

#include <deque>

#include "runtime/compilers.h"
#include "runtime/disk_cache.h"
#include "runtime/queue.h"

namespace ocl::backlog {
namespace {

constexpr uint64_t kLaunchesOfAStart = 16384;
constexpr size_t kUsualLocalMemory = 48 << 10;  // in which every kernel fits as first planned

struct Backlog {
  std::mutex mutex;
  std::deque<Entry> entries;
  std::atomic<size_t> size = 0;
  std::once_flag recalled;
  bool has_failed_before = false;
};

std::atomic<uint64_t> ever_added = 0;
std::atomic<bool> closed = false;
thread_local bool is_issuing = false;

Backlog& backlog_of(const Device& device) {
  static auto* all = new Backlog[count_devices_here().listed];
  return all[device.index];
}

std::string failure_key(const Device& device) { return "late failure " + fingerprint(device); }

void issue(const Device& device, bool waits) {
  if (is_empty(device)) return;
  Backlog& backlog = backlog_of(device);
  api();  // refuses a forked process, whose children these are not
  std::lock_guard lock(backlog.mutex);
  is_issuing = true;
  auto done = c10::make_scope_exit([] { is_issuing = false; });
  while (!backlog.entries.empty() && (waits || backlog.entries.front().is_ready())) {
    try {
      backlog.entries.front().prepare();
    } catch (c10::Error& error) {
      closed = true;
      store_binary(failure_key(device), "yes");
      error.add_context(
          "An earlier operator needs this kernel, so nothing after it has run. In the next run, "
          "that operator will raise the error itself.");
      throw;
    }
    auto remove = c10::make_scope_exit([&] { backlog.entries.pop_front(), --backlog.size; });
    backlog.entries.front().issue();
  }
}

}  // namespace

bool is_open(const Device& device) {
  const Properties& p = device.properties;
  if (closed || is_issuing || activity().launches + ever_added > kLaunchesOfAStart ||
      !p.keeps_group_size || p.local_memory_size < kUsualLocalMemory) {
    return false;
  }
  Backlog& backlog = backlog_of(device);
  std::call_once(backlog.recalled,
                 [&] { backlog.has_failed_before = load_binary(failure_key(device)).has_value(); });
  return !backlog.has_failed_before && compiler_count(device) > 1;
}

void close() { closed = true; }

// What the backlog itself issues is not behind it.
bool is_empty(const Device& device) {
  return !ever_added || is_issuing || !backlog_of(device).size;
}

void add(const Device& device, Entry entry) {
  Backlog& backlog = backlog_of(device);
  std::lock_guard lock(backlog.mutex);
  backlog.entries.push_back(std::move(entry));
  ++backlog.size, ++ever_added;
}

void settle(const Device& device) { issue(device, /*waits=*/true); }

void settle_quietly(const Device& device) noexcept {
  try {
    settle(device);
  } catch (const c10::Error&) {
    // The device's next use raises it again.
  }
}

void advance(const Device& device) { issue(device, /*waits=*/false); }

}  // namespace ocl::backlog
