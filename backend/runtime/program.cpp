#include "runtime/program.h"

#include <c10/util/Exception.h>

#include <chrono>
#include <cstdio>
#include <future>
#include <numeric>
#include <shared_mutex>
#include <unordered_map>

#include "runtime/build_guard.h"
#include "runtime/disk_cache.h"
#include "runtime/os.h"
#include "runtime/recording.h"
#include "runtime/sources.h"
#include "runtime/trust.h"

namespace ocl {
namespace {

using Seconds = std::chrono::duration<double>;
constexpr Seconds kPatience{2};

constexpr double kUsualWorkPerItem = 256, kUsualWorkPerCpuItem = 1 << 16;
constexpr std::string_view kLargeBuffers = "#define OCL_LARGE_BUFFERS 1\n";

struct Registry {
  std::shared_mutex lookup;
  std::unordered_map<std::string, Kernel*> kernels;
  std::mutex building;  // also guards what follows
  CacheStats stats;
  std::vector<std::pair<std::string, std::string>> sources;
  bool announced = false;
};

Registry& registry() {
  static auto* all = new Registry;
  return *all;
}

// While it lives, tells a terminal why nothing happens, once compiling has taken long enough.
class CompileNotice {
 public:
  explicit CompileNotice(const Device& device) {
    Registry& all = registry();
    if (all.announced || !os::has_terminal()) return;
    Seconds left = kPatience - Seconds(all.stats.build_seconds);
    watcher_ = std::async(std::launch::async, [&all, &device, left, end = done_.get_future()] {
      if (end.wait_for(left) == std::future_status::ready) return;
      all.announced = true;
      std::fprintf(stderr, "\ntorch-ocl: compiling kernels for %s; later runs load them from %s\n",
                   device.label.c_str(), os::text_of(cache_directory()).c_str());
    });
  }
  ~CompileNotice() { done_.set_value(); }

 private:
  std::future<void> watcher_;
  std::promise<void> done_;
};

// A program that cannot use sub-groups is the same whether or not they work, and so need not wait
// for their test. A user's program may use them if the language has them.
bool takes_subgroups(Device& device, const KernelRequest& request) {
  bool may = request.file.empty()
                 ? device.properties.language != "CL1.2"
                 : request.defines.find("#define CPU_SCHEDULE 1") == std::string::npos &&
                       expanded_source(request.file).find("SUBGROUPS") != std::string::npos;
  return may && passes(device, Feature::subgroups);
}

std::string build_options(const Device& device, const KernelRequest& request, bool subgroups) {
  const Properties& p = device.properties;
  // -w: some drivers print a count of warnings to the user's terminal.
  std::string options = "-w -cl-std=" + (subgroups ? p.language : "CL1.2") + p.macros;
  // Where it is costly, our kernels round by themselves in the places that matter.
  if (p.has_rounded_divide && (!p.divides_in_software || request.file.empty()))
    options += " -cl-fp32-correctly-rounded-divide-sqrt -DROUNDS_DIVISION";
  if (request.many_registers && p.registers == Registers::on_request) {
    options += " -cl-intel-256-GRF-per-thread";
  }
  // Without this, Intel's compiler may keep offsets in 32 bits, which is faster.
  if (request.defines.starts_with(kLargeBuffers))
    options += " -cl-intel-greater-than-4GB-buffer-required";
  return options;
}

Handle<cl_program> from_binary(Device& device, const std::string& binary,
                               const std::string& options) {
  auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  size_t size = binary.size();
  Handle<cl_program> program(api().clCreateProgramWithBinary(device.context(), 1, &device.id, &size,
                                                             &bytes, nullptr, nullptr));
  if (program &&
      api().clBuildProgram(program.get(), 1, &device.id, options.c_str(), nullptr, nullptr)) {
    return nullptr;
  }
  return program;
}

Handle<cl_program> from_source(Device& device, const std::string& name, const std::string& source,
                               const std::string& options, bool is_ours) {
  const char* text = source.c_str();
  Handle<cl_program> program(
      OCL_CREATE(device.label, clCreateProgramWithSource, device.context(), 1, &text, nullptr));
  cl_int status =
      api().clBuildProgram(program.get(), 1, &device.id, options.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS) device.check_room_to_compile();
  TORCH_CHECK(
      status != CL_BUILD_PROGRAM_FAILURE, "The driver of ", device.label,
      " could not compile the kernel ", name,
      is_ours ? ". Please report this with the output of `python -m torch_ocl info`" : "",
      ". Its log:\n",
      text_info(api().clGetProgramBuildInfo, program.get(), device.id, CL_PROGRAM_BUILD_LOG));
  check(status, "clBuildProgram", device.label);
  return program;
}

std::string label_of(const KernelRequest& request) {
  if (request.dtype.empty() || !request.generated.empty()) return std::string(request.name);
  return c10::str(request.name, "<", request.dtype, ">", request.code.empty() ? "" : " ",
                  request.code.substr(0, 80));
}

std::string cache_key(const Device& device, const std::string& options, const std::string& source) {
  const Properties& p = device.properties;
  return c10::str(p.platform, "\n", p.name, "\n", p.version, "\n", p.driver_version, "\n", options,
                  "\n", source);
}

// Empty if the driver offers none.
std::string binary_of(cl_program program) {
  size_t size = 0;
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr)) {
    return {};
  }
  std::string binary(size, '\0');
  char* bytes = binary.data();
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr))
    return {};
  return binary;
}

}  // namespace

Kernel::Kernel(Device& device, const KernelRequest& request, bool subgroups)
    : device(device),
      label(label_of(request)),
      file_(request.file),
      name_(request.name),
      defines_(request.defines),
      generated_(request.generated),
      many_registers_(request.many_registers),
      is_for_large_buffers_(defines_.starts_with(kLargeBuffers)) {
  Registry& all = registry();
  std::string source = c10::str(
      "#define KERNEL_", name_, "\n", subgroups && !file_.empty() ? "#define SUBGROUPS 1\n" : "",
      defines_, with_one_kernel(expanded_source(file_) + generated_, name_));
  std::string options = build_options(device, request, subgroups);
  std::string key = cache_key(device, options, source);
  auto load = [&] {
    if (auto binary = load_binary(key);
        binary && (program_ = from_binary(device, *binary, options))) {
      kernel_.reset(api().clCreateKernel(program_.get(), name_.c_str(), nullptr));
    }
    return kernel_ != nullptr;
  };
  if (load()) {
    ++all.stats.hits;
  } else {
    auto begin = std::chrono::steady_clock::now();
    CompileNotice notice(device);
    BuildGuard::run(request, [&] {
      if (load()) return;
      program_ = from_source(device, name_, source, options, !file_.empty());
      kernel_.reset(OCL_CREATE(device.label, clCreateKernel, program_.get(), name_.c_str()));
      // After the kernel exists, because Mali compiles only then.
      if (auto binary = binary_of(program_.get()); !binary.empty()) store_binary(key, binary);
    });
    ++all.stats.builds;
    all.stats.build_seconds += Seconds(std::chrono::steady_clock::now() - begin).count();
  }
  all.sources.emplace_back(name_, std::move(source));
  auto ask = [&](cl_kernel_work_group_info query, auto value) {
    api().clGetKernelWorkGroupInfo(kernel_.get(), device.id, query, sizeof value, &value, nullptr);
    return value;
  };
  most_items_ = ask(CL_KERNEL_WORK_GROUP_SIZE, size_t{0});
  local_bytes_ = ask(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong{0});
}

void Kernel::check_fits(size_t group_size, size_t local_arguments) const {
  size_t needed = local_bytes_ + local_arguments, room = device.properties.local_memory_size;
  auto refuse = [&](const auto&... cause) {
    throw Oversized(
        c10::str("The kernel ", name_, " cannot run on ", device.label, ": ", cause...));
  };
  if (most_items_ && group_size > most_items_)
    refuse("it needs work-groups of ", group_size, ", and the driver allows it ", most_items_, ".");
  if (needed > room)
    refuse("it needs ", needed, " bytes of local memory, and the device has ", room, ".");
}

std::array<size_t, 3> Kernel::required_group() const {
  std::array<size_t, 3> sizes;
  OCL_CALL(device.label, clGetKernelWorkGroupInfo, kernel_.get(), device.id,
           CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof sizes, &sizes, nullptr);
  return sizes;
}

Kernel& Kernel::current() {
  if (!device.has_large_buffers || is_for_large_buffers_) return *this;
  if (!for_large_buffers_)
    for_large_buffers_ = &get(device, {file_, name_, defines_, many_registers_, generated_});
  return *for_large_buffers_;
}

Kernel& Kernel::get(Device& device, const KernelRequest& request) {
  if (device.has_large_buffers && !request.defines.starts_with(kLargeBuffers)) {
    std::string defines = std::string(kLargeBuffers).append(request.defines);
    KernelRequest large = request;
    large.defines = defines;
    return get(device, large);
  }
  Registry& all = registry();
  thread_local std::string key;
  key.assign(1, device.index).append(request.file).append(request.name);
  key.append(request.defines).append(request.generated).append(UnderTest::name());
  auto find = [&]() -> Kernel* {
    std::shared_lock lock(all.lookup);
    auto found = all.kernels.find(key);
    return found == all.kernels.end() ? nullptr : found->second;
  };
  if (Kernel* known = find()) return *known;
  const std::string& flaw = device.properties.compiler_flaw;
  TORCH_CHECK(flaw.empty(), "The driver of ", device.label, " ", flaw);
  start_testing(device);
  bool subgroups = takes_subgroups(device, request);
  try {
    std::lock_guard building(all.building);
    if (Kernel* known = find()) return *known;
    auto* kernel = new Kernel(device, request, subgroups);
    std::unique_lock lock(all.lookup);
    return *(all.kernels[key] = kernel);
  } catch (const c10::Error&) {
    require_trust(device);  // a refusal says more than one kernel's failure
    throw;
  }
}

void Call::bind(Queue& queue) const {
  if (faults_at) {
    cl_mem memory = queue.fault_buffer();
    OCL_CALL(queue.device.label, clSetKernelArg, kernel, *faults_at, sizeof memory, &memory);
  }
  if (draw) {
    auto state = draw();
    OCL_CALL(queue.device.label, clSetKernelArg, kernel, draw_at, sizeof state, &state);
  }
}

void Call::issue(Queue& queue) const {
  bind(queue);
  queue.launch(kernel, label, grid);
  if (faults_at) queue.expect_faults();
}

Launch::Launch(Kernel& kernel)
    : kernel_(kernel.current()), lock_(kernel_.mutex_), call_{kernel_.kernel_.get(), kernel.label} {
  if (!Recording::of(kernel.device)) return;
  own_.reset(OCL_CREATE(kernel.device.label, clCreateKernel, kernel_.program_.get(),
                        kernel.name_.c_str()));
  call_.kernel = own_.get();
}

std::string& Launch::take_argument() {
  if (uint64_t made = Buffer::ever_made; std::exchange(kernel_.buffers_made_, made) != made)
    kernel_.held_.clear();
  if (kernel_.held_.size() <= next_) kernel_.held_.resize(next_ + 1);
  return kernel_.held_[next_++];
}

void Launch::bytes(const void* data, size_t size) {
  if (!data) local_arguments_ += size;
  std::string& held = take_argument();
  std::string_view value(static_cast<const char*>(data), data && !own_ ? size : 0);
  if (!value.empty() && value == held) return;
  held.clear();
  OCL_CALL(kernel_.device.label, clSetKernelArg, call_.kernel, next_ - 1, size, data);
  held = value;
}

void Launch::pointer(const void* address, size_t element_size) {
  auto [buffer, offset] = address ? locate(address, kernel_.device) : Location{};
  TORCH_CHECK(offset % element_size == 0, "A tensor's data is not aligned to its element size");
  cl_mem memory = buffer ? buffer->memory.get() : nullptr;
  cl_long elements = offset / element_size;
  bytes(&memory, sizeof memory);
  bytes(&elements, sizeof elements);
}

void Launch::faults() {
  call_.faults_at = next_;
  take_argument().clear();
  cl_long offset = 0;
  bytes(&offset, sizeof offset);
}

void Launch::random(NextState draw) {
  call_.draw = std::move(draw);
  call_.draw_at = next_;
  take_argument().clear();
}

void Launch::submit(Queue& queue, size_t groups, size_t group_size, double work) {
  kernel_.check_fits(group_size);
  Grid grid{1, {groups * group_size}, {group_size}};
  const Properties& p = kernel_.device.properties;
  bool long_items = p.schedule == Schedule::cpu && group_size == 1;
  grid.work =
      std::max(work, (long_items ? kUsualWorkPerCpuItem : kUsualWorkPerItem) * grid.global[0]);
  if (p.schedule == Schedule::gpu) grid.piece = group_size * groups_in_piece(p, groups, grid.work);
  submit(queue, grid);
}

void Launch::submit(Queue& queue, Grid grid) {
  if (!grid.global[0]) return;
  kernel_.check_fits(1, local_arguments_);
  if (!grid.work) {
    grid.work = std::accumulate(grid.global, grid.global + grid.rank, kUsualWorkPerItem,
                                std::multiplies<double>());
  }
  call_.grid = grid;
  auto capture = own_ ? Recording::of(queue) : nullptr;
  capture ? capture->add(std::move(call_), std::move(own_)) : call_.issue(queue);
}

std::string describe_parameters(Device& device, const std::string& name,
                                const std::string& source) {
  std::string options =
      build_options(device, {}, takes_subgroups(device, {})) + " -cl-kernel-arg-info";
  std::string key = cache_key(device, options, name + "\n" + source);
  if (auto known = load_binary(key)) return *known;
  Handle<cl_program> program = from_source(device, name, source, options, /*is_ours=*/false);
  Handle<cl_kernel> kernel(api().clCreateKernel(program.get(), name.c_str(), nullptr));
  TORCH_CHECK_VALUE(kernel, "The source defines no kernel named ", name);
  std::string lines;
  cl_kernel_arg_address_qualifier space;
  for (cl_uint i = 0; !api().clGetKernelArgInfo(kernel.get(), i, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                                                sizeof space, &space, nullptr);
       ++i) {
    auto text = [&](cl_kernel_arg_info which) {
      return text_info(api().clGetKernelArgInfo, kernel.get(), i, which);
    };
    const char* spaces[] = {"global", "local", "constant", "private"};
    lines += c10::str(spaces[space - CL_KERNEL_ARG_ADDRESS_GLOBAL], " ", text(CL_KERNEL_ARG_NAME),
                      " ", text(CL_KERNEL_ARG_TYPE_NAME), "\n");
  }
  store_binary(key, lines);
  return lines;
}

CacheStats kernel_cache_stats() {
  std::lock_guard lock(registry().building);
  return registry().stats;
}

std::vector<std::pair<std::string, std::string>> used_sources() {
  std::lock_guard lock(registry().building);
  return registry().sources;
}

}  // namespace ocl
