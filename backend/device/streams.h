// This thread's current device and streams.
#pragma once

#include <c10/core/Stream.h>

#include "runtime/queue.h"

namespace ocl {

constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

Device& current_device();

// The current device when the index is negative.
Device& device_or_current(c10::DeviceIndex index);

c10::Stream current_stream(const Device& device);
Queue& current_queue(Device& device);
Queue& queue_of(c10::Stream stream);

// Called wherever a stream is chosen, which autograd does for each step of a backward pass.
void note_backward_pass(c10::DeviceIndex index);

// After a backward pass has returned, autograd's thread for the device still takes the GIL to drop
// its tensors, and the process aborts if Python has begun to exit by then. Call without the GIL.
void wait_for_autograd();

}  // namespace ocl
