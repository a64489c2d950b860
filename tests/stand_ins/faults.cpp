// Stands between the runtime and the other stand-ins, and fails the calls that $FAULT names, as in
// "clEnqueueNDRangeKernel=-5".
//
// The programs that have the text $IN, by default those of the recipe wmma11, raise a signal under
// "compiler=N", and have $WRONG in the place of each $RIGHT. A self-test's launches raise a signal
// under "trial=N", send one to the parent first under "parent=N", and never end under "hang=1".
//
// Preloaded, it also makes the cache's disk full under "disk=1", and finds the files that describe
// the machine under $MACHINE.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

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
  if (program_invocation_short_name == std::string("try_recipe")) {
    // Not whoever adopts this process once that has worked.
    static const pid_t parent = getppid();
    if (fault("parent") && getppid() == parent) kill(parent, fault("parent"));
    if (fault("trial")) std::raise(fault("trial"));
    while (fault("hang")) pause();
  }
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

static void replace(std::string& text, const char* old, const char* with) {
  for (size_t at = 0; old && (at = text.find(old, at)) != text.npos; at += std::strlen(with))
    text.replace(at, std::strlen(old), with);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint, const char** texts, const size_t*,
                                     cl_int* status) {
  std::string source = texts[0];
  const char* mark = std::getenv("IN");
  if (source.find(mark ? mark : "#define RECIPE wmma11") != source.npos) {
    if (fault("compiler")) std::raise(fault("compiler"));
    replace(source, std::getenv("RIGHT"), std::getenv("WRONG"));
  }
  const char* text = source.c_str();
  return REAL(clCreateProgramWithSource)(context, 1, &text, nullptr, status);
}

int mkstemp(char* path) {
  int file = REAL(mkstemp)(path);
  if (file >= 0 && fault("disk") && std::strstr(path, "/ours/"))
    dup2(open("/dev/full", O_WRONLY), file);
  return file;
}

static std::string on_machine(const std::string& path) {
  const char* root = std::getenv("MACHINE");
  bool describes = path == "/etc/os-release" || path == "/dev/dxg" ||
                   path.starts_with("/dev/dri/") || path.starts_with("/sys/class/drm/") ||
                   path.find("/mem_info_") != path.npos;
  return root && describes ? root + path : path;
}

FILE* fopen64(const char* path, const char* mode) {
  return REAL(fopen64)(on_machine(path).c_str(), mode);
}

int access(const char* path, int mode) noexcept {
  return REAL(access)(on_machine(path).c_str(), mode);
}
