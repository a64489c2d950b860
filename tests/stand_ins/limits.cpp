// Enforces each stand-in's limits, and counts what would be slow on its driver.
#include <cstring>
#include <map>
#include <mutex>
#include <regex>
#include <utility>

#include "cards.h"

namespace {

constexpr cl_mem_flags kForceHostMemory = 1 << 20, kUnrestrictedSize = 1 << 23;
constexpr size_t kEmulationBytesPerItem = 128;  // see kernels/matrix/emulation.cl

struct Argument {
  size_t bytes = 0, local_bytes = 0;
  bool is_large_buffer = false;
};

// What is known of a context, queue, program, kernel or buffer. `card` is null for the CPU's own.
struct Facts {
  Card* card = nullptr;
  bool profiles = false, needs_fp64 = false, has_variadic_macro = false,
       takes_large_buffers = false, is_heavy = false;
  uint64_t size = 0, video_memory = 0, unflushed = 0;
  std::map<cl_uint, Argument> arguments = {};
};

auto& mutex = *new std::recursive_mutex;
auto& counts = *new std::map<std::string, uint64_t>;
auto& known = *new std::map<const void*, Facts>;

Facts& facts(const void* handle) {
  std::lock_guard lock(mutex);
  return known[handle];
}

template <class Handle>
Handle note(Handle handle, Facts what) {
  if (handle) facts(handle) = what;
  return handle;
}

void count(const std::string& what, uint64_t more) {
  std::lock_guard lock(mutex);
  counts[what] += more;
}

std::nullptr_t refuse(cl_int* status, cl_int why) {
  if (status) *status = why;
  return nullptr;
}

template <class Value>
Value ask_real(cl_kernel kernel, cl_kernel_work_group_info query) {
  Value value{};
  REAL(clGetKernelWorkGroupInfo)(kernel, nullptr, query, sizeof value, &value, nullptr);
  return value;
}

size_t most_items(const Facts& kernel) {
  const Card& card = *kernel.card;
  if (card.every_kernels_items) return card.every_kernels_items;
  return kernel.is_heavy && card.heavy_items ? card.heavy_items : card.items;
}

// The emulation's own memory does not count, as the real instructions need none.
cl_ulong local_bytes(cl_kernel kernel) {
  const Facts& own = facts(kernel);
  auto bytes = ask_real<cl_ulong>(kernel, CL_KERNEL_LOCAL_MEM_SIZE) * own.card->local_factor;
  if (bytes <= own.card->local_memory || !own.is_heavy) return bytes;
  auto group = ask_real<std::array<size_t, 3>>(kernel, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
  return bytes - kEmulationBytesPerItem * group[0];
}

}  // namespace

// One of "flushes", "longest unflushed run", "profiled launches", "rounding programs", "spilled
// bytes", "staged bytes" and "video memory", since it was last asked for.
extern "C" uint64_t take_count(const char* what) {
  std::lock_guard lock(mutex);
  return std::exchange(counts[what], 0);
}

cl_context clCreateContext(const cl_context_properties* owner, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* data,
                           cl_int* status) {
  Card* card = card_of(devices[0]);
  cl_device_id real = real_device(devices[0]);
  return note(REAL(clCreateContext)(card ? nullptr : owner, count, card ? &real : devices, notify,
                                    data, status),
              {card});
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties flags, cl_int* status) {
  return note(REAL(clCreateCommandQueue)(context, real_device(device), flags, status),
              {.card = card_of(device), .profiles = (flags & CL_QUEUE_PROFILING_ENABLE) != 0});
}

// A CPU has no matrix instructions, so a recipe's program emulates them.
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* lengths, cl_int* status) {
  Card* card = facts(context).card;
  if (!card)
    return note(REAL(clCreateProgramWithSource)(context, count, texts, lengths, status), {});
  std::string source = texts[0];
  size_t at = source.find("#define EMULATED 0");
  if (at != source.npos && source.find("#define RECIPE_portable") == source.npos)
    source.replace(at, std::strlen("#define EMULATED 0"), "#define EMULATED 1");
  if (card->has_accurate_exp)
    source.insert(0, "#define native_exp exp\n#define native_exp2 exp2\n");
  if (card->divides_roughly) source = with_rough_division(source);
  const char* text = source.c_str();
  return note(REAL(clCreateProgramWithSource)(context, 1, &text, nullptr, status),
              {.card = card,
               .needs_fp64 = source.find("#define USES_DOUBLE") != source.npos,
               .has_variadic_macro = source.find("__VA_ARGS__") != source.npos});
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint, const cl_device_id* devices,
                                     const size_t* sizes, const unsigned char** binaries,
                                     cl_int* statuses, cl_int* status) {
  cl_device_id real = real_device(devices[0]);
  return note(REAL(clCreateProgramWithBinary)(context, 1, &real, sizes, binaries, statuses, status),
              {facts(context).card});
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  Facts& own = facts(program);
  if (!own.card) return REAL(clBuildProgram)(program, count, devices, options, notify, data);
  // OpenCL C has variadic macros only from 3.0 on.
  if (own.card->compiles_nothing || own.has_variadic_macro ||
      (own.needs_fp64 && !own.card->offers("cl_khr_fp64")))
    return CL_BUILD_PROGRAM_FAILURE;
  if (std::strstr(options, "-cl-intel-") && !own.card->is_intel) return CL_INVALID_BUILD_OPTIONS;
  own.takes_large_buffers = std::strstr(options, "-cl-intel-greater-than-4GB-buffer-required");
  std::string plain = std::regex_replace(options, std::regex(" -cl-intel-\\S+"), "");
  if (std::strstr(options, "-cl-fp32-correctly-rounded-divide-sqrt")) {
    if (!own.card->may_round_division) return CL_INVALID_BUILD_OPTIONS;
    ::count("rounding programs", 1);
    plain += " -DROUNDED";
  }
  return REAL(clBuildProgram)(program, 0, nullptr, plain.c_str(), notify, data);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info query,
                             size_t room, void* value, size_t* size) {
  return REAL(clGetProgramBuildInfo)(program, real_device(device), query, room, value, size);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) {
  Facts own = facts(program);
  own.is_heavy = name == std::string("gemm") || std::string(name).starts_with("attention");
  return note(REAL(clCreateKernel)(program, name, status), own);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info query, size_t room, void* value,
                                size_t* size) {
  cl_int status =
      REAL(clGetKernelWorkGroupInfo)(kernel, real_device(device), query, room, value, size);
  if (status || !value || !card_of(device)) return status;
  if (query == CL_KERNEL_WORK_GROUP_SIZE) *static_cast<size_t*>(value) = most_items(facts(kernel));
  if (query == CL_KERNEL_LOCAL_MEM_SIZE) *static_cast<cl_ulong*>(value) = local_bytes(kernel);
  return status;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  count("arguments set", 1);
  if (Facts& own = facts(kernel); own.card) {
    Argument& argument = own.arguments[index] = {value ? size : sizeof(cl_mem), value ? 0 : size};
    if (value && size == sizeof(cl_mem)) {
      std::lock_guard lock(mutex);
      auto buffer = known.find(*static_cast<const cl_mem*>(value));
      argument.is_large_buffer = buffer != known.end() && buffer->second.size > own.card->buffer;
    }
  }
  return REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint waits, const cl_event* events, cl_event* event) {
  if (const Facts& own = facts(kernel); const Card* card = own.card) {
    size_t items = 1, bytes = 0, local_arguments = 0;
    for (cl_uint d = 0; d < rank; ++d) {
      items *= local ? local[d] : 1;
      if (card->has_32_bit_grids&& global[d] > UINT32_MAX) return CL_INVALID_GLOBAL_WORK_SIZE;
    }
    for (const auto& [index, argument] : own.arguments) {
      bytes += argument.bytes, local_arguments += argument.local_bytes;
      // The real driver would run it, with offsets that wrap.
      if (argument.is_large_buffer && !own.takes_large_buffers) return CL_INVALID_MEM_OBJECT;
    }
    if (items > most_items(own)) return CL_INVALID_WORK_GROUP_SIZE;
    if (bytes > card->arguments) return CL_OUT_OF_RESOURCES;
    // Whether a driver's own figure includes the arguments depends on when it is asked.
    if (std::max<size_t>(local_bytes(kernel), local_arguments) > card->local_memory) {
      if (!card->drops_bad_launches) return CL_OUT_OF_RESOURCES;
      return REAL(clEnqueueMarkerWithWaitList)(queue, waits, events, event);
    }
    std::lock_guard lock(mutex);
    uint64_t& longest = counts["longest unflushed run"];
    longest = std::max(longest, ++facts(queue).unflushed);
    count("profiled launches", facts(queue).profiles);
  }
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, events,
                                      event);
}

cl_int clFlush(cl_command_queue queue) {
  count("flushes", 1);
  facts(queue).unflushed = 0;
  return REAL(clFlush)(queue);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info query, size_t room, void* value,
                               size_t* size) {
  cl_command_queue queue = nullptr;
  cl_command_type type = 0;
  REAL(clGetEventInfo)(event, CL_EVENT_COMMAND_QUEUE, sizeof queue, &queue, nullptr);
  REAL(clGetEventInfo)(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, nullptr);
  cl_int status = REAL(clGetEventProfilingInfo)(event, query, room, value, size);
  const Card* card = facts(queue).card;
  if (card && card->markers_lack_times && type == CL_COMMAND_MARKER) std::memset(value, 0, room);
  return status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* status) {
  Card* card = facts(context).card;
  if (!card) return note(REAL(clCreateBuffer)(context, flags, size, host, status), {});
  if (flags & (kForceHostMemory | kUnrestrictedSize) && !card->is_intel)
    return refuse(status, CL_INVALID_VALUE);
  if (size > card->buffer && !(flags & kUnrestrictedSize))
    return refuse(status, CL_INVALID_BUFFER_SIZE);
  bool on_host = flags & (card->is_intel ? kForceHostMemory : CL_MEM_ALLOC_HOST_PTR);
  std::lock_guard lock(mutex);
  if (!on_host && card->used + card->held_by_others + size > card->memory) {
    if (!card->spills) return refuse(status, CL_MEM_OBJECT_ALLOCATION_FAILURE);
    count("spilled bytes", size);
    on_host = true;
  }
  flags &= ~(kForceHostMemory | kUnrestrictedSize);
  cl_mem buffer = note(REAL(clCreateBuffer)(context, flags, size, host, status),
                       {.card = card, .size = size, .video_memory = on_host ? 0 : size});
  if (buffer) card->used += facts(buffer).video_memory;
  count("video memory", on_host ? 0 : size);
  return buffer;
}

// A recording's own reference is not counted, so its buffers seem free a little early.
cl_int clReleaseMemObject(cl_mem buffer) {
  {
    std::lock_guard lock(mutex);
    Facts& own = facts(buffer);
    if (own.card) own.card->used -= std::exchange(own.video_memory, 0);
  }
  return REAL(clReleaseMemObject)(buffer);
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags,
                         size_t offset, size_t size, cl_uint waits, const cl_event* events,
                         cl_event* event, cl_int* status) {
  if (const Facts& own = facts(buffer); own.card && own.video_memory)
    count("staged bytes", own.card->is_intel ? own.size : size);
  return REAL(clEnqueueMapBuffer)(queue, buffer, blocks, flags, offset, size, waits, events, event,
                                  status);
}
