#include "runtime/command_buffer.h"

namespace ocl {
namespace {

// Declared here, since the extension's header changed while it was provisional and older systems
// lack it. These five functions have the same parameters in every revision.
using Create = void* (*)(cl_uint, const cl_command_queue*, const cl_ulong*, cl_int*);
using AddLaunch = cl_int (*)(void*, cl_command_queue, const cl_ulong*, cl_kernel, cl_uint,
                             const size_t*, const size_t*, const size_t*, cl_uint, const cl_uint*,
                             cl_uint*, void*);
using Finalize = cl_int (*)(void*);
// Without this, early revisions refuse a buffer whose last replay has not finished.
constexpr cl_ulong kSimultaneousUse[] = {0x1293, 1, 0};

}  // namespace

std::unique_ptr<CommandBuffer> CommandBuffer::create(Queue& queue, std::span<const Call> calls) {
  if (!queue.device.properties.has_command_buffers) return nullptr;
  auto find = [&]<class Function>(Function& function, const char* name) {
    return function = reinterpret_cast<Function>(
               api().clGetExtensionFunctionAddressForPlatform(queue.device.platform(), name));
  };
  std::unique_ptr<CommandBuffer> made(new CommandBuffer(queue, calls.size()));
  Create create;
  AddLaunch add;
  Finalize finalize;
  if (!find(create, "clCreateCommandBufferKHR") || !find(add, "clCommandNDRangeKernelKHR") ||
      !find(finalize, "clFinalizeCommandBufferKHR") ||
      !find(made->enqueue_, "clEnqueueCommandBufferKHR") ||
      !find(made->release_, "clReleaseCommandBufferKHR")) {
    return nullptr;
  }
  {
    std::lock_guard lock(queue.queuing_);
    made->lane_ = queue.lane(/*timed=*/false);
  }
  cl_int status = CL_SUCCESS;
  made->handle_ = create(1, &made->lane_, kSimultaneousUse, &status);
  if (!made->handle_) made->handle_ = create(1, &made->lane_, nullptr, &status);
  if (!made->handle_) return nullptr;
  cl_uint last = 0;
  for (const Call& call : calls) {
    call.bind(queue);
    made->reports_faults_ |= call.faults_at.has_value();
    const Grid& grid = call.grid;
    made->work_ += grid.work;
    cl_uint before = last, follows = &call != calls.data();
    if (add(made->handle_, nullptr, nullptr, call.kernel, grid.rank, nullptr, grid.global,
            grid.local[0] ? grid.local : nullptr, follows, follows ? &before : nullptr, &last,
            nullptr)) {
      return nullptr;
    }
  }
  return finalize(made->handle_) ? nullptr : std::move(made);
}

CommandBuffer::~CommandBuffer() {
  if (handle_ && !in_bad_fork()) release_(handle_);
}

bool CommandBuffer::try_issue() {
  queue_.follow_default_stream();
  {
    std::lock_guard lock(queue_.queuing_);
    queue_.open_gate();
    if (queue_.lane(/*timed=*/false) != lane_ || enqueue_(0, nullptr, handle_, 0, nullptr, nullptr))
      return false;
  }
  if (reports_faults_) queue_.expect_faults();
  activity().launches += launches_;
  queue_.start();
  queue_.count(launches_, work_);
  return true;
}

}  // namespace ocl
