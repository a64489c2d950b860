// Asks a child process for the number of devices, so that this one loads no driver.
#pragma once

#include <optional>

namespace ocl {

// Runs the child once. There is no answer if it cannot be started; one that crashes counts none.
std::optional<int> count_devices_in_child() noexcept;

}  // namespace ocl
