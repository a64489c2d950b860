// PyTorch's allocator interface, over one BlockPool for each device.
#include <ATen/ops/from_blob.h>

#include "device/block_pool.h"
#include "device/guard_bytes.h"
#include "device/streams.h"

namespace ocl {
namespace {

using c10::CachingAllocator::Stat;

BlockPool& pool_of(c10::DeviceIndex index) { return BlockPool::of(device_or_current(index)); }

void free_block(void* address) {
  if (!address || in_bad_fork()) return;  // another thread may have held a lock at the fork
  guard_bytes::retire(address);
  BlockPool::of(locate(address).buffer->device).free(address);
}

void* new_block(Queue& queue, size_t size) {
  bool is_guarded = guard_bytes::are_wanted(queue, size);
  void* address =
      BlockPool::of(queue.device).allocate(size + is_guarded * guard_bytes::kSize, queue);
  if (is_guarded) guard_bytes::place(queue, address, size);
  return address;
}

struct Allocator final : c10::DeviceAllocator {
  // The address is its own context, which copy-on-write and raw_allocate require.
  c10::DataPtr allocate(size_t size) override {
    Device& device = current_device();
    void* address = size ? new_block(current_queue(device), size) : nullptr;
    return {address, address, free_block, c10::Device(kDeviceType, device.index)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return free_block; }

  void copy_data(void* target, const void* source, size_t size) const override {
    if (!size) return;
    auto bytes = [&](const void* address) {
      c10::Device device(kDeviceType, locate(address).buffer->device.index);
      return at::from_blob(const_cast<void*>(address), {static_cast<int64_t>(size)},
                           at::device(device).dtype(at::kByte));
    };
    bytes(target).copy_(bytes(source));
  }

  bool initialized() override { return started() && device_counts().listed > 0; }

  void emptyCache(c10::MempoolId_t /*pool*/) override {
    if (!initialized()) return;
    for (int index = 0; index < device_counts().listed; ++index) pool_of(index).release_cache();
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    pool_of(data.device().index()).record_use(data.get(), queue_of(stream));
  }

  BlockPool::Stats getDeviceStats(c10::DeviceIndex index) override {
    return pool_of(index).stats();
  }

  void resetAccumulatedStats(c10::DeviceIndex index) override {
    pool_of(index).reset_stats(&Stat::reset_accumulated);
    pool_of(index).reset_counters();
  }

  void resetPeakStats(c10::DeviceIndex index) override {
    pool_of(index).reset_stats(&Stat::reset_peak);
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    const Device& device = device_or_current(index);
    size_t total = device.properties.total_memory;
    size_t unreserved = total - getDeviceStats(index).reserved_bytes[0].current;
    return {std::min(unreserved, free_memory(device).value_or(total)), total};
  }
};

REGISTER_ALLOCATOR(kDeviceType, new Allocator)

}  // namespace
}  // namespace ocl
