// One device's memory: buffers from the driver, split into blocks and reused.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <list>
#include <set>
#include <unordered_map>

#include "device/memory_history.h"
#include "runtime/recording.h"

namespace ocl {

// Part of a buffer. A buffer serves one queue, whose order makes reuse safe without waiting.
struct Block {
  std::shared_ptr<Buffer> buffer;
  Queue* queue;
  uint64_t graph_pool;  // zero for ordinary memory
  bool small;
  char* address;
  size_t size, requested = 0;
  bool active = false;  // allocated, or freed while other queues still use it
  uint64_t cached_at = 0;
  Block *previous = nullptr, *next = nullptr;
  std::vector<Queue*> other_users = {};
  CallStack allocated_by = nullptr, freed_by = nullptr;
};

class BlockPool {
 public:
  using Stats = c10::CachingDeviceAllocator::DeviceStats;

  struct Part : Block {
    bool allocated;
  };
  struct Snapshot {
    std::vector<std::vector<Part>> segments;  // each buffer's blocks, in order
    std::deque<MemoryEvent> events;
  };

  static BlockPool& of(const Device& device);
  explicit BlockPool(Device& device);

  void* allocate(size_t size, Queue& queue);
  void free(const void* address);
  void record_use(const void* address, Queue& queue);

  // Until it is dismissed, a graph keeps all the memory that it uses: the private pool that serves
  // its capture, and the blocks of other tensors, even if those are freed.
  void serve(Recording& graph, uint64_t graph_pool);
  void dismiss(Recording& graph);

  // The share of the device's memory that may be reserved.
  double fraction();
  void set_fraction(double fraction);

  // Hands every buffer with no live block back to the driver.
  void release_cache();

  Stats stats();
  void reset_stats(void (c10::CachingAllocator::Stat::*reset)());
  void reset_counters();

  Snapshot snapshot(bool with_history);
  void clear_history();

 private:
  struct BestFit {
    bool operator()(const Block* a, const Block* b) const {
      return std::tie(a->graph_pool, a->queue, a->small, a->size, a->address) <
             std::tie(b->graph_pool, b->queue, b->small, b->size, b->address);
    }
  };
  struct Waiting {
    Block* block;
    std::vector<Event> events;
  };

  Block* take_cached(size_t size, Queue& queue, uint64_t graph_pool);
  Block* take_new(size_t size, Queue& queue, uint64_t graph_pool);
  void split(Block* block, size_t size);
  void cache(Block* block);
  void uncache(Block* block);
  void retire(Block* block);
  void recycle(Block* block);
  void recycle_finished();
  size_t buffer_size_for(size_t size) const;
  void make_room(size_t size);
  size_t room_left() const;
  std::string shortage(size_t size) const;
  void note(std::string_view action, const Block& block, size_t size, const CallStack& stack);
  void note_shortage(size_t size, const Queue& queue, uint64_t graph_pool, const CallStack& stack);
  void tell_profiler(const Block& block, int sign) const;
  bool serves_graph(const Block& block) const;
  bool is_releasable(const Block& block) const;
  void release(Block* block);
  void finish_all_work();
  void release_unused();
  size_t reserved() const;
  size_t budget() const;

  Device& device_;
  const bool exact_;  // one buffer of the exact size for each tensor, for bounds checkers
  std::mutex mutex_;
  std::unordered_map<const void*, Block*> allocated_;
  std::set<Block*, BestFit> cached_;
  std::list<Waiting> waiting_;
  std::map<Recording*, uint64_t> graphs_;  // with their pools
  std::vector<Block*> kept_;               // freed, but used by a graph
  double fraction_ = 1;
  size_t peak_ = 0;  // of the memory in use, since the cache was last emptied
  uint64_t clock_ = 0;
  Stats stats_;
  MemoryHistory history_;
};

}  // namespace ocl
