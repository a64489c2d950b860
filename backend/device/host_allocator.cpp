// Pinned host memory, cached by PyTorch's own host allocator.
#include <ATen/core/CachingHostAllocator.h>

#include <cstring>

#include "device/streams.h"

namespace ocl {
namespace {

struct PinnedBlocks final : at::CachingHostAllocatorImpl<c10::Stream, Event> {
  void allocate_host_memory(size_t size, void** pointer) override {
    *pointer = allocate_pinned(started() ? &current_device() : nullptr, size);
  }

  void free_block(at::HostBlock<c10::Stream>* block) override { free_pinned(block->ptr_); }

  void record_stream(std::optional<std::vector<Event>>& events, c10::Stream stream) override {
    if (!in_bad_fork()) events->push_back(queue_of(stream).mark());
  }

  bool query_event(Event& event) override { return event.done(); }

  void copy_data(void* target, const void* source, size_t size) const override {
    std::memcpy(target, source, size);
  }
};

void free_host_block(void* context);
auto* const allocator = new at::CachingHostAllocatorInterface<PinnedBlocks, free_host_block>;
void free_host_block(void* context) { allocator->free(context); }

}  // namespace

REGISTER_HOST_ALLOCATOR(kDeviceType, allocator)

}  // namespace ocl
