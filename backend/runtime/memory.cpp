#include "runtime/memory.h"

#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/Exception.h>

#include <map>
#include <shared_mutex>

#include "runtime/backlog.h"
#include "runtime/recording.h"

namespace ocl {
namespace {

// Keeps the address one past a buffer's end out of the next buffer.
constexpr size_t kGap = 4096;
constexpr size_t kHugePage = 2 << 20;

// From extensions, which older headers lack.
constexpr cl_mem_flags kForceHostMemoryIntel = 1 << 20, kUnrestrictedSizeIntel = 1 << 23;
constexpr cl_device_info kFreeMemoryAmd = 0x4039;

// Values by the address range that each covers. Never destroyed, since tensors can outlive
// static destructors.
template <class Value>
struct Ranges {
  struct Entry {
    size_t size;
    Value value;
  };
  std::shared_mutex mutex;
  std::map<const char*, Entry> entries;

  static Ranges& all() {
    static auto* ranges = new Ranges;
    return *ranges;
  }

  void add(const void* begin, size_t size, Value value) {
    std::unique_lock lock(mutex);
    entries.emplace(static_cast<const char*>(begin), Entry{size, std::move(value)});
  }

  Value remove(const void* begin) {
    std::unique_lock lock(mutex);
    return std::move(entries.extract(static_cast<const char*>(begin)).mapped().value);
  }

  const Value* find(const void* address) {
    std::shared_lock lock(mutex);
    auto* byte = static_cast<const char*>(address);
    auto after = entries.upper_bound(byte);
    if (after == entries.begin()) return nullptr;
    auto& [begin, entry] = *std::prev(after);
    return byte < begin + entry.size ? &entry.value : nullptr;
  }
};

struct Pinned {
  Device* device;
  Handle<cl_mem> memory;
};

bool is_out_of_memory(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
         status == CL_OUT_OF_HOST_MEMORY;
}

bool is_large(const Device& device, size_t size) {
  return device.properties.lifts_buffer_cap && size > device.properties.usual_buffer_size;
}

// GPU drivers find a buffer's memory at its first use, when it is too late to free the cache.
bool commit(Device& device, cl_mem memory) {
  cl_command_queue queue = device.spare_queue();
  return !is_out_of_memory(api().clEnqueueMigrateMemObjects(
             queue, 1, &memory, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr)) &&
         !is_out_of_memory(api().clFinish(queue));
}

}  // namespace

std::unique_ptr<Buffer> Buffer::create(Device& device, size_t size) {
  Mapping addresses = os::map(size + kGap, /*usable=*/false), pages;
  if (!addresses) return nullptr;
  void* storage = nullptr;
  if (device.properties.type == "cpu") {
    // PoCL would allocate at first use, and crash there if it could not. Huge pages also spare
    // strided kernels most of their TLB misses.
    size_t room = size + kHugePage;
    if (!(pages = os::map(room, /*usable=*/true))) return nullptr;
    std::align(kHugePage, size, storage = pages.get(), room);
    os::prefer_huge_pages(storage, size);
  }
  cl_int status = CL_SUCCESS;
  cl_mem_flags flags = CL_MEM_READ_WRITE | (storage ? CL_MEM_USE_HOST_PTR : 0);
  if (is_large(device, size)) flags |= kUnrestrictedSizeIntel;
  Handle<cl_mem> memory(api().clCreateBuffer(device.context(), flags, size, storage, &status));
  if (is_out_of_memory(status)) return nullptr;
  check(status, "clCreateBuffer", device.label);
  if (!storage && !commit(device, memory.get())) return nullptr;
  return std::unique_ptr<Buffer>(
      new Buffer(device, size, std::move(addresses), std::move(pages), std::move(memory)));
}

std::unique_ptr<Buffer> Buffer::adopt(Device& device, cl_mem memory) {
  size_t size = 0;
  OCL_CALL(device.label, clGetMemObjectInfo, memory, CL_MEM_SIZE, sizeof size, &size, nullptr);
  Mapping addresses = os::map(size + kGap, /*usable=*/false);
  TORCH_CHECK_WITH(OutOfMemoryError, addresses, "The process has no addresses left for a buffer");
  OCL_CALL(device.label, clRetainMemObject, memory);
  return std::unique_ptr<Buffer>(
      new Buffer(device, size, std::move(addresses), {}, Handle<cl_mem>(memory)));
}

Buffer::Buffer(Device& device, size_t size, Mapping addresses, Mapping pages, Handle<cl_mem> memory)
    : addresses_(std::move(addresses)),
      pages_(std::move(pages)),
      device(device),
      size(size),
      address(addresses_.get()),
      memory(std::move(memory)) {
  ++ever_made;
  Ranges<const Buffer*>::all().add(address, size, this);
  if (is_large(device, size)) device.has_large_buffers = true;
}

Buffer::~Buffer() {
  backlog::settle_quietly(device);
  Ranges<const Buffer*>::all().remove(address);
}

std::optional<size_t> free_memory(const Device& device) {
  if (device.properties.type != "gpu") return std::nullopt;
  const Properties& p = device.properties;
  size_t own = 0;
  if (p.has_extension("cl_amd_device_attribute_query"))
    own = device_info<std::array<size_t, 2>>(device.id, kFreeMemoryAmd)[0] << 10;
  if (own && (!p.shares_host_memory || p.knows_free_memory)) return own;
  std::optional<size_t> hosts = p.shares_host_memory ? os::available_memory() : std::nullopt;
  if (!hosts || !p.address) return hosts;
  // What the firmware has set aside for an APU is no part of the host's memory.
  os::ApuMemory apu = os::apu_memory(p.address->text());
  return *hosts + apu.set_aside - std::min(apu.used, apu.set_aside);
}

Location locate(const void* address) {
  const Buffer* const* found = Ranges<const Buffer*>::all().find(address);
  if (!found) return {};
  return {*found, static_cast<size_t>(static_cast<const char*>(address) - (*found)->address)};
}

Location locate(const void* address, const Device& device) {
  Location place = locate(address);
  TORCH_CHECK(place.buffer && &place.buffer->device == &device,
              "Expected all tensors to be on the same device, but an operator on ocl:",
              device.index, " was given memory ",
              place.buffer ? c10::str("on ocl:", place.buffer->device.index)
                           : "that is on no OpenCL device");
  if (auto recording = Recording::of(device)) recording->touch(*place.buffer, address);
  return place;
}

void* allocate_pinned(Device* owner, size_t size) {
  // PyTorch rounds sizes up to a power of two, so even a tensor that fits may come here.
  if (!owner || size > owner->properties.usual_buffer_size) {
    void* pointer = c10::alloc_cpu(size);
    Ranges<Pinned>::all().add(pointer, size, {});
    return pointer;
  }
  Device& device = *owner;
  cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
  // Or else an Arc puts the buffer in its own memory, and the mapping in a second copy.
  if (device.properties.has_extension("cl_intel_mem_force_host_memory"))
    flags |= kForceHostMemoryIntel;
  Handle<cl_mem> memory(
      OCL_CREATE(device.label, clCreateBuffer, device.context(), flags, size, nullptr));
  cl_command_queue queue = device.spare_queue();
  void* pointer = OCL_CREATE(device.label, clEnqueueMapBuffer, queue, memory.get(), CL_TRUE,
                             CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, nullptr, nullptr);
  Ranges<Pinned>::all().add(pointer, size, {&device, std::move(memory)});
  return pointer;
}

void free_pinned(void* pointer) {
  auto [device, memory] = Ranges<Pinned>::all().remove(pointer);
  if (!device) return c10::free_cpu(pointer);
  if (in_bad_fork()) return;
  cl_command_queue queue = device->spare_queue();
  OCL_CALL(device->label, clEnqueueUnmapMemObject, queue, memory.get(), pointer, 0, nullptr,
           nullptr);
  OCL_CALL(device->label, clFinish, queue);
}

bool is_pinned(const void* pointer) { return Ranges<Pinned>::all().find(pointer); }

}  // namespace ocl
