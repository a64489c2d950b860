// What the files of the Linux side share.
#pragma once

#include <link.h>

#include "runtime/os.h"

namespace ocl::os {

// Calls `use` for each loaded library of that name.
void with_library(std::string_view name, const std::function<void(const dl_phdr_info&)>& use);

}  // namespace ocl::os
