// Which threads must hear of an error that a kernel has reported; see kernels/common/faults.cl.
//
// Nothing says which launch it came from, or which tensors it has spoilt since. The suspects are
// the threads that launched such kernels after the queue was last found clean. Until each of them
// has raised the error, so does every thread that waits for the device, once.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "runtime/device.h"

namespace ocl {

// A backward pass acts for the thread that ran its forward pass.
using ThreadId = uint64_t;
ThreadId acting_thread();

// What a kernel reports in place of a size, for the next synchronisation to raise this message.
int64_t fault_code(std::string_view message);

// The text of what a kernel has reported.
std::string describe_fault(const Device& device, int64_t index, int64_t size);

// The acting thread is one more suspect.
void announce_fault(const Device& device, std::string text, std::set<ThreadId> suspects);

// It is a RuntimeError in Python, where an IndexError would end a loop over a dataset in silence.
void raise_announced_fault(const Device& device);

}  // namespace ocl
