// Lasting child processes that compile programs, several at once. A process is the unit because
// drivers compile under one lock, and because a compiler's crash then ends only the child.
#pragma once

#include <future>

#include "runtime/build.h"
#include "runtime/trial.h"

namespace ocl {

// The verdict is `undecided` if no child could try. A binary may be empty even so.
struct Built {
  Verdict verdict;
  std::string binary = {};
};

// How many children may compile for the device: TORCH_OCL_COMPILERS, or what its memory and the
// host's cores allow. With 0, one is still started for the programs that must not be built here.
int compiler_count(const Device& device);

// Urgent programs go first, and the others leave half of the children free.
std::shared_future<Built> compile_elsewhere(const Device& device, const Source& source,
                                            bool is_urgent);

}  // namespace ocl
