// What must be over before Python may exit.
#pragma once

#include <c10/core/Device.h>

namespace ocl {

// Called wherever a stream is chosen, which autograd does for each step of a backward pass.
void note_backward_pass(c10::DeviceIndex index);

// After a backward pass has returned, autograd's thread for the device still takes the GIL to drop
// its tensors, and the process aborts if Python has begun to exit by then. Call without the GIL.
void wait_for_autograd();

}  // namespace ocl
