#include "device/guard_bytes.h"

#include <deque>
#include <unordered_map>

#include "runtime/recording.h"
#include "runtime/trust.h"

namespace ocl::guard_bytes {
namespace {

using Pattern = std::array<uint16_t, kSize / 2>;

constexpr Pattern kPattern = [] {
  Pattern pattern;
  pattern.fill(0xffa5);
  return pattern;
}();
constexpr size_t kMostUnread = 4096;

struct Guarded {
  Queue* queue;
  char* end;
  size_t size;
};

// The guards are copied to the host in their stream's order, and compared later.
struct Ledger {
  struct Copy {
    Guarded of;
    Pattern bytes;
  };

  std::mutex mutex;
  std::unordered_map<const void*, Guarded> live;
  std::deque<Copy> copies;
  std::optional<size_t> overrun;

  void fetch(const Guarded& guarded) {
    Copy& copy = copies.emplace_back(Copy{guarded, kPattern});
    guarded.queue->read(&copy.bytes, guarded.end, kSize);
  }

  void compare() {
    drain_all_queues();
    for (const Copy& copy : std::exchange(copies, {})) {
      if (!overrun && copy.bytes != kPattern) overrun = copy.of.size;
    }
  }
};

std::atomic<bool> are_on = false;
std::atomic<Ledger*> ledger = nullptr;  // never destroyed, as tensors outlive static destructors

}  // namespace

bool turn(bool on) {
  if (!ledger) ledger = new Ledger;
  return are_on.exchange(on);
}

// A graph reuses its pool's memory at each replay, and a self-test may run inside retire().
bool are_wanted(Queue& queue, size_t size) {
  return are_on && size + kSize <= queue.device.properties.usual_buffer_size &&
         !Recording::of(queue.device) && !*UnderTest::name();
}

void place(Queue& queue, void* address, size_t size) {
  char* end = static_cast<char*>(address) + size;
  queue.write(end, &kPattern, kSize);
  std::lock_guard lock(ledger.load()->mutex);
  ledger.load()->live[address] = {&queue, end, size};
}

void retire(const void* address) noexcept {
  Ledger* all = ledger;
  if (!all || *UnderTest::name()) return;
  std::lock_guard lock(all->mutex);
  auto entry = all->live.extract(address);
  if (!entry) return;
  try {
    all->fetch(entry.mapped());
    if (all->copies.size() >= kMostUnread) all->compare();
  } catch (const c10::Error&) {
    // A deleter cannot throw, and the device's next use reports the failure.
  }
}

std::optional<size_t> find_overrun(const std::optional<std::vector<uintptr_t>>& addresses) {
  Ledger* all = ledger;
  if (!all) return std::nullopt;
  std::lock_guard lock(all->mutex);
  drain_all_queues();  // another stream may be the one that writes
  if (!addresses) {
    for (const auto& [address, guarded] : all->live) all->fetch(guarded);
  }
  for (uintptr_t address : addresses.value_or(std::vector<uintptr_t>())) {
    auto found = all->live.find(reinterpret_cast<const void*>(address));
    if (found != all->live.end()) all->fetch(found->second);
  }
  all->compare();
  return std::exchange(all->overrun, std::nullopt);
}

}  // namespace ocl::guard_bytes
