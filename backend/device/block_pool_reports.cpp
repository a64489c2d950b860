// What a BlockPool tells the profiler and memory snapshots.
#include "device/block_pool.h"
#include "device/streams.h"

namespace ocl {

void BlockPool::note(std::string_view action, const Block& block, size_t size,
                     const CallStack& stack) {
  history_.note({action, block.address, size, block.queue->id, block.graph_pool, stack});
}

void BlockPool::note_shortage(size_t size, const Queue& queue, uint64_t graph_pool,
                              const CallStack& stack) {
  ++stats_.num_ooms;
  history_.note({"oom", nullptr, size, queue.id, graph_pool, stack, room_left()});
  c10::reportOutOfMemoryToProfiler(size, stats_.allocated_bytes[0].current, reserved(),
                                   c10::Device(kDeviceType, device_.index));
}

void BlockPool::tell_profiler(const Block& block, int sign) const {
  c10::reportMemoryUsageToProfiler(block.address, sign * static_cast<int64_t>(block.size),
                                   stats_.allocated_bytes[0].current, reserved(),
                                   c10::Device(kDeviceType, device_.index));
}

BlockPool::Snapshot BlockPool::snapshot(bool with_history) {
  std::lock_guard lock(mutex_);
  std::map<const void*, const Block*> firsts;
  auto see = [&](const Block* block) {
    if (!block->previous) firsts.emplace(block->address, block);
  };
  for (const auto& [address, block] : allocated_) see(block);
  for (const Waiting& waiting : waiting_) see(waiting.block);
  std::ranges::for_each(cached_, see);
  std::ranges::for_each(kept_, see);

  Snapshot taken;
  for (const auto& [address, first] : firsts) {
    std::vector<Part>& segment = taken.segments.emplace_back();
    for (const Block* block = first; block; block = block->next)
      segment.push_back({*block, allocated_.contains(block->address)});
  }
  if (with_history) {
    history_.note(
        {"snapshot", nullptr, static_cast<size_t>(stats_.active_bytes[0].current), 0, 0, nullptr});
    taken.events = history_.events;
  }
  return taken;
}

void BlockPool::clear_history() {
  std::lock_guard lock(mutex_);
  history_.events.clear();
}

}  // namespace ocl
