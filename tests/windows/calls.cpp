// runtime/os.h as C functions, for ctypes. A text that one returns lasts until the next call.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstring>
#include <thread>

#include "runtime/os_windows.h"

#define EXPORT extern "C" __declspec(dllexport)

using namespace ocl;

namespace {

const char* kept(std::string text) {
  thread_local std::string last;
  return (last = std::move(text)).c_str();
}

// Microsoft's std::string, while it is short enough to hold its letters itself.
struct ShortString {
  char letters[16];
  size_t size, capacity;
};

void* (*parse_device)(void* device, const ShortString* name);

void* read_cuda_as_meta(void* device, const ShortString* name) {
  const ShortString meta{"meta", 4, 15};
  return parse_device(device,
                      name->size == 4 && !std::strcmp(name->letters, "cuda") ? &meta : name);
}

}  // namespace

EXPORT const char* loader_problem(const char* path) {
  std::string problem;
  return os::open_loader(path, problem) ? "" : kept(problem);
}

// Squares the numbers in a kernel, on a buffer over usable pages.
EXPORT int square_on_device(int* numbers, size_t count) {
  std::string problem;
  void* loader = os::open_loader("", problem);
#define CALL(name, ...) \
  reinterpret_cast<decltype(&name)>(os::find_symbol(loader, #name))(__VA_ARGS__)
  cl_platform_id platform;
  cl_device_id device;
  if (int status = CALL(clGetPlatformIDs, 1, &platform, nullptr)) return status;
  CALL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = CALL(clCreateContext, nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = CALL(clCreateCommandQueue, context, device, 0, nullptr);
  const char* source = "kernel void square(global int* x) { x += get_global_id(0); *x *= *x; }";
  cl_program program = CALL(clCreateProgramWithSource, context, 1, &source, nullptr, nullptr);
  if (int status = CALL(clBuildProgram, program, 0, nullptr, "", nullptr, nullptr)) return status;
  cl_kernel kernel = CALL(clCreateKernel, program, "square", nullptr);
  size_t size = count * sizeof *numbers;
  os::Mapping pages = os::map(size, /*usable=*/true);
  std::memcpy(pages.get(), numbers, size);
  cl_mem buffer = CALL(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, size, pages.get(), nullptr);
  CALL(clSetKernelArg, kernel, 0, sizeof buffer, &buffer);
  CALL(clEnqueueNDRangeKernel, queue, kernel, 1, nullptr, &count, nullptr, 0, nullptr, nullptr);
  return CALL(clEnqueueReadBuffer, queue, buffer, CL_TRUE, 0, size, numbers, 0, nullptr, nullptr);
}

EXPORT bool redirect(void* parser) {
  parse_device = reinterpret_cast<decltype(parse_device)>(parser);
  return os::redirect_device_parser(reinterpret_cast<void*>(&read_cuda_as_meta));
}

EXPORT void* reserve(size_t size) { return os::map(size, /*usable=*/false).release(); }
EXPORT void unmap(char* address, size_t size) { os::Unmap{size}(address); }
EXPORT size_t available_memory() { return os::available_memory().value_or(0); }

EXPORT const char* variable(const char* name) { return kept(os::variable(name)); }
EXPORT void set_variable(const char* name, const char* value, bool overwrite) {
  os::set_variable(name, value, overwrite);
}
EXPORT const char* folder_of_caches() { return kept(os::text_of(os::folder_of_caches())); }
EXPORT const char* drivers_state() { return kept(os::drivers_state()); }

EXPORT const char* read_if_trusted(const char* path) {
  return kept(os::read_if_trusted(os::path_of(path)));
}
EXPORT bool write_atomically(const char* path, const char* bytes) {
  return os::write_atomically(os::path_of(path), bytes);
}

// A line each for timed_out, ended_itself, the problem and the answer.
EXPORT const char* run_child(const char* name, const char** arguments, int count, int seconds) {
  os::ChildResult child =
      os::start_child(name, {arguments, arguments + count})(std::chrono::seconds(seconds));
  return kept(std::to_string(child.timed_out) + "\n" + std::to_string(child.ended_itself) + "\n" +
              child.problem + "\n" + child.answer);
}

// Starts a child and stops listening to it.
EXPORT void abandon_child(const char* path) { os::start_child("child", {"orphan", path}); }

EXPORT void* lock_file(const char* path) { return new auto(os::lock_file(os::path_of(path))); }
EXPORT void unlock_file(std::shared_ptr<void>* lock) { delete lock; }

EXPORT unsigned last_gpus_maker() { return os::gpus().empty() ? 0 : os::gpus().back().maker; }

// As runtime/queue.cpp does.
EXPORT void drain_at_exit() {
  os::call_at_exit([] { std::thread([] {}).join(); });
}
