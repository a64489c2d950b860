// The cases of each test that runtime/trial.h names.
#pragma once

#include <c10/util/FunctionRef.h>

#include "runtime/trial.h"

namespace ocl {

// Told each time that the test turns to `running` kernels, or back to `compiling` and host work.
using Progress = c10::function_ref<void(const Verdict& step)>;

// Runs it on the current device and stream. A matrix recipe's test is named as "wmma11 float16".
Verdict run_self_test(const std::string& test, Progress progress);

}  // namespace ocl
