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

}  // namespace ocl
