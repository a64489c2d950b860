// Bytes of a known pattern after each tensor, which show a kernel that writes past its end. The
// pattern is NaN in float32 and both half types, so a kernel that reads there shows too.
#pragma once

#include "runtime/queue.h"

namespace ocl::guard_bytes {

constexpr size_t kSize = 512;

// Only memory that is allocated meanwhile has them. It returns whether they were on before.
bool turn(bool on);

// Whether an allocation of this size should have room for them, and be passed to place().
bool are_wanted(Queue& queue, size_t size);
void place(Queue& queue, void* address, size_t size);

// Comes before any memory is freed.
void retire(const void* address) noexcept;

// Waits for the devices, and gives the size of an allocation that was overrun. It looks at all that
// were freed since the last call, and at those that start at `addresses`, or else at all the rest.
std::optional<size_t> find_overrun(const std::optional<std::vector<uintptr_t>>& addresses);

}  // namespace ocl::guard_bytes
