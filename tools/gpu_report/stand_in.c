// An OpenCL loader whose devices compile and run nothing, so that the host code makes the choices
// that it would make for cards which are not here. Each of its DEVICES has a platform of its own,
// and both have the device's number, from 1, as their handle. It works in FOLDER:
// - it answers a query with the bytes of the file HANDLE/QUERY;
// - it leaves the program numbered N in N.cl and N.options;
// - it adds a line to `launches` for each: program, kernel, group size, bytes of local arguments,
//   work-groups, and the last int of the first argument, which for a product is a split's depth.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSuccess = 0, kInvalidValue = -30, kMostArguments = 256 };

typedef struct {
  intptr_t program;
  char name[256];
  size_t local_bytes[kMostArguments];
  int last_of_first;
} Kernel;

static void* const kHandle = (void*)1;

static FILE* open_file(const char* mode, const char* format, ...) {
  char path[4096];
  int start = snprintf(path, sizeof path, "%s/", FOLDER);
  va_list values;
  va_start(values, format);
  vsnprintf(path + start, sizeof path - start, format, values);
  va_end(values);
  return fopen(path, mode);
}

static int answer(intptr_t subject, unsigned query, size_t room, void* value, size_t* size) {
  FILE* file = open_file("rb", "%ld/%u", subject, query);
  if (!file) return kInvalidValue;
  char bytes[4096];
  size_t length = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  if (value && room < length) return kInvalidValue;
  if (value) memcpy(value, bytes, length);
  if (size) *size = length;
  return kSuccess;
}

static void* made(void* object, int* status) {
  if (status) *status = kSuccess;
  return object;
}

static int done(void** event) {
  if (event) *event = kHandle;
  return kSuccess;
}

int clGetPlatformIDs(unsigned room, intptr_t* found, unsigned* count) {
  if (count) *count = DEVICES;
  for (unsigned i = 0; i < room && i < DEVICES; ++i) found[i] = i + 1;
  return kSuccess;
}

int clGetDeviceIDs(void* platform, uint64_t type, unsigned room, void** found, unsigned* count) {
  if (count) *count = 1;
  if (found) *found = platform;
  return kSuccess;
}

void* clCreateProgramWithSource(void* context, unsigned count, const char** texts, size_t* lengths,
                                int* status) {
  static intptr_t programs;
  FILE* file = open_file("w", "%ld.cl", ++programs);
  fputs(texts[0], file);
  fclose(file);
  return made((void*)programs, status);
}

int clBuildProgram(intptr_t program, unsigned count, void* devices, const char* options) {
  FILE* file = open_file("w", "%ld.options", program);
  fputs(options, file);
  return fclose(file);
}

void* clCreateKernel(intptr_t program, const char* name, int* status) {
  Kernel* kernel = calloc(1, sizeof *kernel);
  kernel->program = program;
  snprintf(kernel->name, sizeof kernel->name, "%s", name);
  return made(kernel, status);
}

int clSetKernelArg(Kernel* kernel, unsigned index, size_t size, const void* value) {
  if (index < kMostArguments) kernel->local_bytes[index] = value ? 0 : size;
  if (index == 0 && value && size >= sizeof(int))
    memcpy(&kernel->last_of_first, (const char*)value + size - sizeof(int), sizeof(int));
  return kSuccess;
}

int clEnqueueNDRangeKernel(void* queue, Kernel* kernel, unsigned rank, size_t* offset, size_t* all,
                           size_t* group, unsigned waits, void* list, void** event) {
  size_t local_bytes = 0;
  for (int i = 0; i < kMostArguments; ++i) local_bytes += kernel->local_bytes[i];
  FILE* file = open_file("a", "launches");
  fprintf(file, "%ld %s %zu %zu %zu %d\n", kernel->program, kernel->name, group[0], local_bytes, all[0] / group[0], kernel->last_of_first);
  fclose(file);
  return done(event);
}

// A buffer is zeros. Its pages cost nothing until they are mapped and touched.
void* clCreateBuffer(void* context, uint64_t flags, size_t size, void* host, int* status) {
  return made(calloc(1, size), status);
}

int clReleaseMemObject(void* buffer) {
  free(buffer);
  return kSuccess;
}

void* clEnqueueMapBuffer(void* queue, char* buffer, unsigned blocks, uint64_t flags, size_t offset,
                         size_t size, unsigned waits, void* list, void** event, int* status) {
  done(event);
  return made(buffer + offset, status);
}

int clEnqueueReadBuffer(void* queue, void* buffer, unsigned blocks, size_t offset, size_t size,
                        void* host, unsigned waits, void* list, void** event) {
  memset(host, 0, size);
  return done(event);
}

int clEnqueueWriteBuffer(void* queue, void* buffer, unsigned blocks, size_t offset, size_t size,
                         void* host, unsigned waits, void* list, void** event) {
  return done(event);
}

int clEnqueueMarkerWithWaitList(void* queue, unsigned waits, void* list, void** event) {
  return done(event);
}

// Every event is complete, which is a status of zero.
int clGetEventInfo(void* event, unsigned query, size_t room, void* value) {
  memset(value, 0, room);
  return kSuccess;
}

void* clCreateContext(void* owner, unsigned count, void* devices, void* notify, void* data,
                      int* status) {
  return made(kHandle, status);
}

void* clCreateCommandQueue(void* context, void* device, uint64_t flags, int* status) {
  return made(kHandle, status);
}

void* clCreateUserEvent(void* context, int* status) { return made(kHandle, status); }

static int succeed(void) { return kSuccess; }
static int refuse(void) { return kInvalidValue; }
static void* nothing(void) { return NULL; }

#define SAME_AS(function, name) extern __typeof__(function) name __attribute__((alias(#function)))
SAME_AS(answer, clGetDeviceInfo);
SAME_AS(answer, clGetPlatformInfo);
SAME_AS(nothing, clCreateProgramWithBinary);
SAME_AS(nothing, clGetExtensionFunctionAddressForPlatform);
SAME_AS(refuse, clEnqueueFillBuffer);
SAME_AS(refuse, clGetEventProfilingInfo);
SAME_AS(refuse, clGetKernelArgInfo);
SAME_AS(refuse, clGetKernelWorkGroupInfo);
SAME_AS(refuse, clGetMemObjectInfo);
SAME_AS(refuse, clGetProgramBuildInfo);
SAME_AS(refuse, clGetProgramInfo);
SAME_AS(succeed, clEnqueueBarrierWithWaitList);
SAME_AS(succeed, clEnqueueMigrateMemObjects);
SAME_AS(succeed, clEnqueueUnmapMemObject);
SAME_AS(succeed, clFinish);
SAME_AS(succeed, clFlush);
SAME_AS(succeed, clReleaseCommandQueue);
SAME_AS(succeed, clReleaseContext);
SAME_AS(succeed, clReleaseEvent);
SAME_AS(succeed, clReleaseKernel);
SAME_AS(succeed, clReleaseProgram);
SAME_AS(succeed, clRetainMemObject);
SAME_AS(succeed, clSetUserEventStatus);
SAME_AS(succeed, clWaitForEvents);
