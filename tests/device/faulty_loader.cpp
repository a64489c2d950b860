// Stands between the runtime and the OpenCL loader, and fails the calls that $FAULT names, as in
// "clEnqueueNDRangeKernel=-5". Preloaded, it also makes the cache's disk full under "disk=1".
// Under "rusticl=1" the platform takes that name.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

static int fault(const char* name) {
  const char* all = std::getenv("FAULT");
  const char* own = all ? std::strstr(all, name) : nullptr;
  return own ? std::atoi(own + std::strlen(name) + 1) : 0;
}

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))
#define UNLESS_FAULTY(name, ...) return fault(#name) ? fault(#name) : REAL(name)(__VA_ARGS__)

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  UNLESS_FAULTY(clBuildProgram, program, count, devices, options, notify, data);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint waits, const cl_event* events, cl_event* event) {
  UNLESS_FAULTY(clEnqueueNDRangeKernel, queue, kernel, rank, offset, global, local, waits, events,
                event);
}

cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
  cl_int status = REAL(clWaitForEvents)(count, events);
  return fault("clWaitForEvents") ? fault("clWaitForEvents") : status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* status) {
  if (!fault("clCreateBuffer")) return REAL(clCreateBuffer)(context, flags, size, host, status);
  if (status) *status = fault("clCreateBuffer");
  return nullptr;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t room, void* text,
                         size_t* size) {
  if (!fault("rusticl") || query != CL_PLATFORM_NAME)
    return REAL(clGetPlatformInfo)(platform, query, room, text, size);
  if (text) std::memcpy(text, "rusticl", 8);
  if (size) *size = 8;
  return CL_SUCCESS;
}

int mkstemp(char* path) {
  int file = REAL(mkstemp)(path);
  if (file >= 0 && fault("disk") && std::strstr(path, "/ours/"))
    dup2(open("/dev/full", O_WRONLY), file);
  return file;
}
