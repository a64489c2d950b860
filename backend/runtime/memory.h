// Device buffers, the addresses that stand for them, and page-locked host memory.
#pragma once

#include <atomic>
#include <optional>

#include "runtime/device.h"
#include "runtime/os.h"

namespace ocl {

using os::Mapping;

// A cl_mem and a range of addresses that the host cannot touch. PyTorch does arithmetic on data
// pointers, which a handle would not survive, and a stray host access faults.
class Buffer {
  Mapping addresses_, pages_;  // the latter hold a CPU device's data, and outlive the handle

 public:
  // Null when the driver has no room.
  static std::unique_ptr<Buffer> create(Device& device, size_t size);
  // Shares another library's buffer, which must be of the device's context.
  static std::unique_ptr<Buffer> adopt(Device& device, cl_mem memory);
  ~Buffer();  // no queued command may still use it

  static inline std::atomic<uint64_t> ever_made = 0;

  Device& device;
  const size_t size;
  char* const address;
  const Handle<cl_mem> memory;

 private:
  Buffer(Device& device, size_t size, Mapping addresses, Mapping pages, Handle<cl_mem> memory);
};

// What no process has taken of a GPU's memory, where that can be known.
std::optional<size_t> free_memory(const Device& device);

struct Location {
  const Buffer* buffer = nullptr;  // null unless the address is a device's
  size_t offset = 0;
};

Location locate(const void* address);

// As above, for a command's operand: it must be on this device, and a capture there notes it.
Location locate(const void* address, const Device& device);

// Host memory that the driver can transfer without staging. With no device it is ordinary memory,
// so that a DataLoader in a program for the CPU starts no driver. So is what exceeds a buffer's
// cap.
void* allocate_pinned(Device* device, size_t size);
void free_pinned(void* pointer);
bool is_pinned(const void* pointer);

}  // namespace ocl
