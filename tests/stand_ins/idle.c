// Takes the CPU driver's place below identity.cpp, and compiles and runs nothing. So the host code
// makes the choices that it would make for a card, at sizes that cost no time. In $OCL_IDLE_LOG,
// which is a folder:
// - it leaves the program numbered N in N.cl and N.options;
// - it adds a line to `launches` for each: program, kernel, group size, bytes of local arguments,
//   work-groups, and the last int of the first argument, which for a product is a split's depth.
//
// With $OCL_IDLE_COMPILE_MS, it leaves nothing there. It then takes so long to compile, one program
// at a time, and gives binaries. A launch lasts 1 ms, or half that if its source has $OCL_IDLE_FAST.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kSuccess = 0, kInvalidValue = -30, kExtensions = 0x1030, kMostArguments = 256 };
enum { kBinarySizes = 0x1165, kProfilingEnd = 0x1283, kMostPrograms = 1 << 16 };

typedef struct {
  intptr_t program;
  char name[256];
  size_t local_bytes[kMostArguments];
  int last_of_first;
} Kernel;

static void* const kHandle = (void*)1;
static intptr_t last_program;  // to be launched. Those that find a minimum, as all() does, are odd

static struct {
  char* source;
  int is_compiled;
} programs[kMostPrograms];

static const char* compile_time(void) { return getenv("OCL_IDLE_COMPILE_MS"); }

static FILE* open_file(const char* mode, const char* name, intptr_t number) {
  char path[4096];
  int start = snprintf(path, sizeof path, "%s/", getenv("OCL_IDLE_LOG"));
  snprintf(path + start, sizeof path - start, name, number);
  return fopen(compile_time() ? "/dev/null" : path, mode);
}

static void* made(void* object, int* status) {
  if (status) *status = kSuccess;
  return object;
}

static int done(void** event) {
  if (event) *event = kHandle;
  return kSuccess;
}

// It is available, has a compiler, and has whichever extensions a card asks for.
int clGetDeviceInfo(void* device, unsigned query, size_t room, void* value) {
  if (query == kExtensions) {
    strcpy(value, "cl_khr_fp64 cl_khr_subgroups cl_intel_subgroups __opencl_c_subgroups ");
  } else {
    *(unsigned*)value = 1;
  }
  return kSuccess;
}

void* clCreateProgramWithSource(void* context, unsigned count, const char** texts, size_t* lengths,
                                int* status) {
  static intptr_t made_so_far;
  intptr_t program = 2 * ++made_so_far + !!strstr(texts[0], "#define KIND_MIN");
  if (compile_time()) programs[program].source = strdup(texts[0]);
  FILE* file = open_file("w", "%ld.cl", program);
  fputs(texts[0], file);
  fclose(file);
  return made((void*)program, status);
}

// A binary is the source, with its closing zero.
void* clCreateProgramWithBinary(void* context, unsigned count, void* devices, size_t* sizes,
                                const char** binaries, int* statuses, int* status) {
  void* program = clCreateProgramWithSource(context, 1, binaries, NULL, status);
  programs[(intptr_t)program].is_compiled = 1;
  return program;
}

int clGetProgramInfo(intptr_t program, unsigned query, size_t room, void* value) {
  if (!compile_time()) return kInvalidValue;
  if (query == kBinarySizes) *(size_t*)value = strlen(programs[program].source) + 1;
  if (query != kBinarySizes) strcpy(*(char**)value, programs[program].source);
  return kSuccess;
}

int clBuildProgram(intptr_t program, unsigned count, void* devices, const char* options) {
  static pthread_mutex_t compiler = PTHREAD_MUTEX_INITIALIZER;
  if (compile_time() && !programs[program].is_compiled) {
    pthread_mutex_lock(&compiler);
    usleep(1000 * atoi(compile_time()));
    pthread_mutex_unlock(&compiler);
  }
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
  last_program = kernel->program;
  size_t local_bytes = 0;
  for (int i = 0; i < kMostArguments; ++i) local_bytes += kernel->local_bytes[i];
  FILE* file = open_file("a", "launches", 0);
  fprintf(file, "%ld %s %zu %zu %zu %d\n", kernel->program, kernel->name, group[0], local_bytes,
          all[0] / group[0], kernel->last_of_first);
  fclose(file);
  const char* fast = getenv("OCL_IDLE_FAST");
  if (event) *event = (void*)(fast && strstr(programs[last_program].source, fast) ? 1L : 2L);
  return kSuccess;
}

// A launch's event is its time, in halves of a millisecond.
int clGetEventProfilingInfo(intptr_t event, unsigned query, size_t room, uint64_t* value) {
  *value = query == kProfilingEnd ? 500000 * event : 0;
  return kSuccess;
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

// Everything reads as zero except the answer of all(), so that a check of the values passes.
int clEnqueueReadBuffer(void* queue, void* buffer, unsigned blocks, size_t offset, size_t size,
                        void* host, unsigned waits, void* list, void** event) {
  memset(host, size == 1 && last_program % 2, size);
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
SAME_AS(nothing, clGetExtensionFunctionAddressForPlatform);
SAME_AS(refuse, clEnqueueFillBuffer);
SAME_AS(refuse, clGetKernelArgInfo);
SAME_AS(refuse, clGetKernelWorkGroupInfo);
SAME_AS(refuse, clGetMemObjectInfo);
SAME_AS(refuse, clGetProgramBuildInfo);
SAME_AS(succeed, clEnqueueBarrierWithWaitList);
SAME_AS(succeed, clEnqueueMigrateMemObjects);
SAME_AS(succeed, clEnqueueUnmapMemObject);
SAME_AS(succeed, clFinish);
SAME_AS(succeed, clFlush);
SAME_AS(succeed, clGetDeviceIDs);
SAME_AS(succeed, clGetPlatformIDs);
SAME_AS(succeed, clReleaseCommandQueue);
SAME_AS(succeed, clReleaseContext);
SAME_AS(succeed, clReleaseEvent);
SAME_AS(succeed, clReleaseKernel);
SAME_AS(succeed, clReleaseProgram);
SAME_AS(succeed, clRetainMemObject);
SAME_AS(succeed, clSetUserEventStatus);
SAME_AS(succeed, clWaitForEvents);
