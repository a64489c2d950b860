#include "device/block_pool.h"

#include <algorithm>
#include <deque>

#include "runtime/settings.h"

namespace ocl {
namespace {

using c10::CachingAllocator::format_size;
using c10::CachingAllocator::StatArray;
using c10::CachingAllocator::StatType;

constexpr size_t kMiB = 1 << 20;
constexpr size_t kAlignment = 512;
// Small blocks keep to buffers of their own, so that they never pin a large one.
constexpr size_t kLargestSmall = kMiB, kSmallBuffer = 2 * kMiB;
constexpr size_t kLargestMedium = 10 * kMiB, kMediumBuffer = 20 * kMiB;
constexpr size_t kSpare = 64 * kMiB;  // that the cache may hold however little is in use

size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// Rounding up never takes a buffer above the usual cap.
size_t cap_for(const Properties& limits, size_t size) {
  return size <= limits.usual_buffer_size ? limits.usual_buffer_size : limits.max_buffer_size;
}

void count(StatArray& stats, const Block& block, int64_t change) {
  for (auto type :
       {StatType::AGGREGATE, block.small ? StatType::SMALL_POOL : StatType::LARGE_POOL}) {
    auto& stat = stats[static_cast<size_t>(type)];
    change < 0 ? stat.decrease(-change) : stat.increase(change);
  }
}

// Adds a block to, or with a sign of -1 removes it from, a number of blocks and their bytes.
void count(StatArray& blocks, StatArray& bytes, const Block& block, int sign) {
  count(blocks, block, sign);
  count(bytes, block, sign * static_cast<int64_t>(block.size));
}

bool is_split(const Block& block) { return block.previous || block.next; }

}  // namespace

BlockPool& BlockPool::of(const Device& owner) {
  static auto* pools = [] {
    auto all = std::make_unique<std::deque<BlockPool>>();
    for (int index = 0; index < device_counts().listed; ++index) all->emplace_back(device(index));
    return all.release();
  }();
  return (*pools)[owner.index];
}

BlockPool::BlockPool(Device& device)
    : device_(device),
      exact_(setting_choice("TORCH_OCL_ALLOCATOR", {"caching", "exact"}) == "exact") {}

void* BlockPool::allocate(size_t requested, Queue& queue) {
  const Properties& limits = device_.properties;
  std::shared_ptr<Recording> capture = Recording::of(queue);
  CallStack stack = MemoryHistory::call_stack(MemoryHistory::Stacks::blocks);
  std::lock_guard lock(mutex_);
  uint64_t graph_pool = capture ? graphs_[capture.get()] : 0;
  if (requested > limits.max_buffer_size) note_shortage(requested, queue, graph_pool, stack);
  TORCH_CHECK_WITH(OutOfMemoryError, requested <= limits.max_buffer_size, out_of_memory(),
                   "Cannot allocate ", format_size(requested), " on ", device_.label,
                   ": its driver caps a single buffer at ", format_size(limits.max_buffer_size));
  // A GPU's matmul reads the whole word that holds a last half.
  size_t size = exact_
                    ? requested + (requested % 4 == 2 && limits.schedule == Schedule::gpu ? 2 : 0)
                    : std::min(round_up(requested, kAlignment), cap_for(limits, requested));
  recycle_finished();
  if (exact_) release_unused();
  int64_t buffers = stats_.num_device_alloc;
  Block* block = take_cached(size, queue, graph_pool);
  if (!block) {
    make_room(size);
    block = take_new(size, queue, graph_pool);
  }
  if (!block) {
    ++stats_.num_alloc_retries;
    release_unused();
    block = take_cached(size, queue, graph_pool);
    if (!block) block = take_new(size, queue, graph_pool);
  }
  if (!block) note_shortage(size, queue, graph_pool, stack);
  TORCH_CHECK_WITH(OutOfMemoryError, block, out_of_memory(), shortage(size));
  if (stats_.num_device_alloc > buffers) note("segment_alloc", *block, block->size, stack);
  split(block, size);
  block->active = true;
  block->requested = requested;
  count(stats_.allocation, stats_.allocated_bytes, *block, 1);
  count(stats_.active, stats_.active_bytes, *block, 1);
  count(stats_.requested_bytes, *block, requested);
  peak_ = std::max<size_t>(peak_, stats_.active_bytes[0].current);
  allocated_.emplace(block->address, block);
  note("alloc", *block, requested, stack);
  block->allocated_by = std::move(stack);
  tell_profiler(*block, 1);
  return block->address;
}

std::string BlockPool::shortage(size_t size) const {
  std::string text =
      c10::str(device_.label, " is full. Tried to allocate ", format_size(size), " of its ",
               format_size(device_.properties.total_memory), ", of which ",
               format_size(stats_.allocated_bytes[0].current), " is allocated and ",
               format_size(reserved()), " is reserved by this process.");
  if (auto free = free_memory(device_))
    text += " With what other programs hold, " + format_size(*free) + " is free.";
  if (fraction_ < 1)
    text += " set_per_process_memory_fraction allows it " + format_size(budget()) + ".";
  return text;
}

size_t BlockPool::buffer_size_for(size_t size) const {
  if (exact_) return size;
  size_t rounded = size <= kLargestSmall   ? kSmallBuffer
                   : size < kLargestMedium ? kMediumBuffer
                                           : round_up(size, 2 * kMiB);
  return std::min(rounded, cap_for(device_.properties, size));
}

// Before a new buffer is taken, gives back those that have lain unused the longest. Waiting for a
// failure would be too late: drivers move buffers to the host's memory instead, and say nothing.
void BlockPool::make_room(size_t size) {
  const Properties& p = device_.properties;
  size_t in_use = stats_.active_bytes[0].current + size;
  std::vector<Block*> unused;
  for (Block* block : cached_) {
    if (is_releasable(*block)) unused.push_back(block);
    if (serves_graph(*block)) in_use += block->size;
  }
  if (unused.empty()) return;
  size_t peak = std::max(peak_, in_use);
  // The rest is for the display, the driver and other programs.
  size_t share = p.total_memory / 10 * (p.shares_host_memory ? 5 : 9);
  int64_t limit = std::min(2 * peak + kSpare, std::max(share, peak + peak / 8));
  if (auto free = free_memory(device_))
    limit =
        std::min<int64_t>(limit, static_cast<int64_t>(reserved() + *free) - p.total_memory / 20);
  auto is_over = [&] { return static_cast<int64_t>(reserved() + buffer_size_for(size)) > limit; };
  if (!is_over()) return;
  finish_all_work();
  std::ranges::sort(unused, {}, &Block::cached_at);
  for (Block* block : unused) {
    if (is_over()) release(block);
  }
}

Block* BlockPool::take_cached(size_t size, Queue& queue, uint64_t graph_pool) {
  Block wanted{nullptr, &queue, graph_pool, size <= kLargestSmall, nullptr, size};
  auto found = cached_.lower_bound(&wanted);
  if (found == cached_.end()) return nullptr;
  Block* block = *found;
  if (block->graph_pool != graph_pool || block->queue != &queue || block->small != wanted.small)
    return nullptr;
  uncache(block);
  return block;
}

// Drivers report their memory without enforcing it, so the budget is kept here.
size_t BlockPool::room_left() const {
  size_t room = budget() - std::min(budget(), reserved());
  return std::min(room, free_memory(device_).value_or(room));
}

Block* BlockPool::take_new(size_t size, Queue& queue, uint64_t graph_pool) {
  size_t room = room_left();
  if (size > room) return nullptr;
  size_t bytes = std::min(buffer_size_for(size), room);
  std::shared_ptr<Buffer> buffer = Buffer::create(device_, bytes);
  if (!buffer) return nullptr;
  auto* block =
      new Block{buffer, &queue, graph_pool, size <= kLargestSmall, buffer->address, bytes};
  count(stats_.segment, stats_.reserved_bytes, *block, 1);
  ++stats_.num_device_alloc;
  return block;
}

void BlockPool::split(Block* block, size_t size) {
  size_t spare = block->size - size;
  if (block->small ? spare < kAlignment : spare <= kLargestSmall) return;
  auto* rest = new Block{block->buffer, block->queue,          block->graph_pool,
                         block->small,  block->address + size, spare};
  rest->previous = block;
  rest->next = std::exchange(block->next, rest);
  if (rest->next) rest->next->previous = rest;
  block->size = size;
  cache(rest);
}

void BlockPool::cache(Block* block) {
  block->cached_at = ++clock_;
  cached_.insert(block);
  if (is_split(*block)) count(stats_.inactive_split, stats_.inactive_split_bytes, *block, 1);
}

void BlockPool::uncache(Block* block) {
  cached_.erase(block);
  if (is_split(*block)) count(stats_.inactive_split, stats_.inactive_split_bytes, *block, -1);
}

void BlockPool::free(const void* address) {
  CallStack stack = MemoryHistory::call_stack(MemoryHistory::Stacks::frees);
  std::lock_guard lock(mutex_);
  Block* block = allocated_.extract(address).mapped();
  count(stats_.allocation, stats_.allocated_bytes, *block, -1);
  block->freed_by = stack ? std::move(stack) : block->allocated_by;
  note("free_requested", *block, block->requested, block->freed_by);
  tell_profiler(*block, -1);
  retire(block);
}

void BlockPool::retire(Block* block) {
  for (const auto& [graph, graph_pool] : graphs_) {
    // Within a pool, memory is meant to be reused by later captured work.
    if (graph_pool != block->graph_pool && graph->touches(block->address, block->size)) {
      return kept_.push_back(block);
    }
  }
  if (block->other_users.empty()) return recycle(block);
  Waiting& waiting = waiting_.emplace_back(block);
  for (Queue* queue : std::exchange(block->other_users, {})) {
    try {
      waiting.events.push_back(queue->mark());
    } catch (const c10::Error&) {
      queue->drain();  // a deleter cannot throw; the queue's next use reports the failure
    }
  }
}

void BlockPool::record_use(const void* address, Queue& queue) {
  std::lock_guard lock(mutex_);
  auto found = allocated_.find(address);
  if (found == allocated_.end()) return;  // memory that is not this pool's to reuse
  Block* block = found->second;
  auto& users = block->other_users;
  if (&queue != block->queue && std::ranges::find(users, &queue) == users.end()) {
    users.push_back(&queue);
  }
}

void BlockPool::serve(Recording& graph, uint64_t graph_pool) {
  std::lock_guard lock(mutex_);
  graphs_[&graph] = graph_pool;
}

void BlockPool::dismiss(Recording& graph) {
  std::lock_guard lock(mutex_);
  finish_all_work();
  auto served = graphs_.extract(&graph);
  for (Block* block : std::exchange(kept_, {})) retire(block);
  // Nothing else would use what is left in its pool.
  for (Block* block : std::vector(cached_.begin(), cached_.end())) {
    if (served && block->graph_pool == served.mapped() && is_releasable(*block)) release(block);
  }
}

double BlockPool::fraction() {
  std::lock_guard lock(mutex_);
  return fraction_;
}

void BlockPool::set_fraction(double fraction) {
  std::lock_guard lock(mutex_);
  fraction_ = fraction;
  if (reserved() > budget()) release_unused();
}

void BlockPool::recycle(Block* block) {
  count(stats_.active, stats_.active_bytes, *block, -1);
  count(stats_.requested_bytes, *block, -static_cast<int64_t>(block->requested));
  note("free_completed", *block, block->requested, block->freed_by);
  block->active = false;
  block->requested = 0;
  block->allocated_by = block->freed_by = nullptr;
  auto absorb_next = [](Block* first) {
    std::unique_ptr<Block> second(first->next);
    first->size += second->size;
    first->next = second->next;
    if (first->next) first->next->previous = first;
  };
  if (block->next && !block->next->active) {
    uncache(block->next);
    absorb_next(block);
  }
  if (block->previous && !block->previous->active) {
    uncache(block = block->previous);
    absorb_next(block);
  }
  cache(block);
}

void BlockPool::recycle_finished() {
  std::erase_if(waiting_, [&](const Waiting& waiting) {
    if (!std::ranges::all_of(waiting.events, &Event::done)) return false;
    recycle(waiting.block);
    return true;
  });
}

bool BlockPool::serves_graph(const Block& block) const {
  return std::ranges::any_of(graphs_,
                             [&](const auto& graph) { return graph.second == block.graph_pool; });
}

bool BlockPool::is_releasable(const Block& block) const {
  return !is_split(block) && !serves_graph(block);
}

// No queued command may still use it.
void BlockPool::release(Block* block) {
  cached_.erase(block);
  count(stats_.segment, stats_.reserved_bytes, *block, -1);
  ++stats_.num_device_free;
  note("segment_free", *block, block->size, nullptr);
  delete block;
}

void BlockPool::finish_all_work() {
  for (Queue* queue : Queue::existing(device_)) queue->drain();
  ++stats_.num_sync_all_streams;
}

void BlockPool::release_unused() {
  finish_all_work();
  recycle_finished();
  for (Block* block : std::vector(cached_.begin(), cached_.end())) {
    if (is_releasable(*block)) release(block);
  }
}

void BlockPool::release_cache() {
  std::lock_guard lock(mutex_);
  release_unused();
  peak_ = stats_.active_bytes[0].current;
}

size_t BlockPool::reserved() const { return stats_.reserved_bytes[0].current; }

size_t BlockPool::budget() const { return fraction_ * device_.properties.total_memory; }

BlockPool::Stats BlockPool::stats() {
  std::lock_guard lock(mutex_);
  return stats_;
}

void BlockPool::reset_stats(void (c10::CachingAllocator::Stat::*reset)()) {
  std::lock_guard lock(mutex_);
  for (StatArray* stats :
       {&stats_.allocation, &stats_.segment, &stats_.active, &stats_.inactive_split,
        &stats_.allocated_bytes, &stats_.reserved_bytes, &stats_.active_bytes,
        &stats_.inactive_split_bytes, &stats_.requested_bytes}) {
    for (auto& stat : *stats) (stat.*reset)();
  }
}

void BlockPool::reset_counters() {
  std::lock_guard lock(mutex_);
  stats_.num_alloc_retries = stats_.num_ooms = stats_.num_sync_all_streams = 0;
  stats_.num_device_alloc = stats_.num_device_free = 0;
}

}  // namespace ocl
