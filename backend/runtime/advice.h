// What a user should install, by system and by the maker of the GPU. docs/drivers.md has the same
// table.
#pragma once

#include <vector>

#include "runtime/properties.h"

namespace ocl {

// Sentences for each GPU of the machine whose maker has no GPU among the `listed` devices.
std::vector<std::string> advice_for_missing_gpus(const std::vector<Properties>& listed);

// Sentences for a machine with no device: the above, or else the drivers that there are.
std::string advice_without_devices();

// A sentence that names the drivers for a device's hardware.
std::string advice_for(const Properties& device);

}  // namespace ocl
