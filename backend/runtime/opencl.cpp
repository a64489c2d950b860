#include "runtime/opencl.h"

#include <c10/util/Exception.h>

#include <atomic>

#include "runtime/os.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

Api functions;
std::atomic<bool> forked = false;

std::string load() {
  std::string chosen = setting_path("TORCH_OCL_LOADER"), problem;
  void* loader = os::open_loader(chosen, problem);
  if (!loader && !chosen.empty()) {
    return c10::str("TORCH_OCL_LOADER names a library that does not open (", problem,
                    "). Unset it, and install a driver");
  }
  if (!loader) return os::kLoaderAdvice;
#define OCL_RESOLVE(name)                                                               \
  functions.name = reinterpret_cast<decltype(&::name)>(os::find_symbol(loader, #name)); \
  if (!functions.name)                                                                  \
    return "the OpenCL loader lacks " #name ". Install one for OpenCL 1.2 or newer";
  OCL_FUNCTIONS(OCL_RESOLVE)
#undef OCL_RESOLVE
  os::call_in_forked_children([] { forked = true; });
  return {};
}

std::string status_name(cl_int status) {
  switch (status) {
#define OCL_NAME(code) \
  case code:           \
    return #code;
    OCL_NAME(CL_DEVICE_NOT_AVAILABLE)
    OCL_NAME(CL_COMPILER_NOT_AVAILABLE)
    OCL_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    OCL_NAME(CL_OUT_OF_RESOURCES)
    OCL_NAME(CL_OUT_OF_HOST_MEMORY)
    OCL_NAME(CL_BUILD_PROGRAM_FAILURE)
    OCL_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    OCL_NAME(CL_INVALID_VALUE)
    OCL_NAME(CL_INVALID_CONTEXT)
    OCL_NAME(CL_INVALID_COMMAND_QUEUE)
    OCL_NAME(CL_INVALID_MEM_OBJECT)
    OCL_NAME(CL_INVALID_KERNEL_NAME)
    OCL_NAME(CL_INVALID_ARG_INDEX)
    OCL_NAME(CL_INVALID_ARG_SIZE)
    OCL_NAME(CL_INVALID_KERNEL_ARGS)
    OCL_NAME(CL_INVALID_WORK_GROUP_SIZE)
    OCL_NAME(CL_INVALID_BUFFER_SIZE)
#undef OCL_NAME
  }
  return c10::str("status ", status);
}

}  // namespace

const std::string& open_loader() {
  static const std::string problem = load();
  return problem;
}

const Api& api() {
  TORCH_CHECK(!in_bad_fork(),
              "Cannot use OpenCL in a process forked after its parent started it. Use the "
              "'spawn' start method of multiprocessing.");
  return functions;
}

bool in_bad_fork() { return forked.load(std::memory_order_relaxed); }

void check(cl_int status, const char* call, const std::string& device) {
  if (status == CL_SUCCESS) return;
  std::string failure = c10::str(call, " failed with ", status_name(status), " on ", device, ". ");
  TORCH_CHECK_WITH(OutOfMemoryError,
                   status != CL_MEM_OBJECT_ALLOCATION_FAILURE && status != CL_OUT_OF_HOST_MEMORY,
                   out_of_memory(), failure, "Free tensors or use a smaller batch.");
  TORCH_CHECK(status != CL_DEVICE_NOT_AVAILABLE && status != CL_INVALID_COMMAND_QUEUE &&
                  status != CL_INVALID_CONTEXT &&
                  status != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
              failure,
              "The device was lost or reset, so results on it cannot be trusted. Restart the "
              "program; the system's log may give the cause.");
  TORCH_CHECK(false, failure,
              status == CL_OUT_OF_RESOURCES
                  ? "The device ran out of memory or was reset: try a smaller batch."
                  : "Please report this with the output of `python -m torch_ocl info`.");
}

}  // namespace ocl
