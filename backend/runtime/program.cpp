#include "runtime/program.h"

#include <c10/util/Exception.h>

#include <chrono>
#include <cstdio>
#include <future>
#include <shared_mutex>
#include <unordered_map>

#include "runtime/backlog.h"
#include "runtime/build_guard.h"
#include "runtime/disk_cache.h"
#include "runtime/os.h"
#include "runtime/recording.h"
#include "runtime/sources.h"
#include "runtime/trace.h"
#include "runtime/trust.h"

namespace ocl {
namespace {

using Seconds = std::chrono::duration<double>;
constexpr Seconds kPatience{2};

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

std::string label_of(const KernelRequest& request) {
  if (request.dtype.empty() || !request.generated.empty()) return std::string(request.name);
  return c10::str(request.name, "<", request.dtype, ">", request.code.empty() ? "" : " ",
                  request.code.substr(0, 80));
}

}  // namespace

Haste::Kind& Haste::of_thread() {
  thread_local Kind kind = usual;
  return kind;
}

Kernel::Kernel(Device& device, const KernelRequest& request, bool subgroups)
    : device(device),
      label(label_of(request)),
      file_(request.file),
      name_(request.name),
      defines_(request.defines),
      generated_(request.generated),
      many_registers_(request.many_registers),
      is_for_large_buffers_(defines_.starts_with(kLargeBuffers)),
      is_risky_(request.is_risky),
      source_{name_,
              c10::str("#define KERNEL_", name_, "\n",
                       subgroups && !file_.empty() ? "#define SUBGROUPS 1\n" : "", defines_,
                       with_one_kernel(expanded_source(file_) + generated_, name_)),
              build_options(device, request, subgroups), !file_.empty()} {
  if (auto binary = load_binary(source_.key(device)); binary && load(*binary)) {
    ++registry().stats.hits;
    become_ready();
  }
}

bool Kernel::load(const std::string& binary) {
  if (!binary.empty() && (program_ = from_binary(device, binary, source_)))
    kernel_.reset(api().clCreateKernel(program_.get(), name_.c_str(), nullptr));
  if (kernel_) device.has_given_binary = true;
  return kernel_ != nullptr;
}

void Kernel::become_ready() {
  auto ask = [&](cl_kernel_work_group_info query, auto value) {
    api().clGetKernelWorkGroupInfo(kernel_.get(), device.id, query, sizeof value, &value, nullptr);
    return value;
  };
  most_items_ = ask(CL_KERNEL_WORK_GROUP_SIZE, size_t{0});
  local_bytes_ = ask(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong{0});
  note_use();
  source_ = {}, elsewhere_ = {};
  is_ready_ = true;
}

void Kernel::note_use() {
  if (!std::exchange(is_noted_, true)) registry().sources.emplace_back(name_, source_.text);
}

bool Kernel::is_compiled() const {
  std::unique_lock lock(building_, std::try_to_lock);
  return is_ready_ || (lock && elsewhere_.valid() &&
                       elsewhere_.wait_for(Seconds::zero()) == std::future_status::ready);
}

// Only our own code waits in the backlog, and not while anything watches its launches.
bool Kernel::may_come_late() const {
  return !file_.empty() && generated_.empty() && Haste::current() == Haste::usual &&
         device.has_given_binary && !trace::is_watched() && !*UnderTest::name() &&
         !Recording::of(device) && backlog::is_open(device);
}

void Kernel::ask_child(bool is_urgent) {
  if (elsewhere_.valid() && (is_urgent_ || !is_urgent || is_compiled())) return;
  elsewhere_ = compile_elsewhere(device, source_, is_urgent_ = is_urgent);
}

void Kernel::provide(const KernelRequest& request) {
  if (!is_compiled()) {
    if (Haste::current() == Haste::looks) throw NotReady();
    bool asks = Haste::current() == Haste::asks && device.has_given_binary;
    bool orders =
        Haste::current() == Haste::orders && device.has_given_binary && compiler_count(device) > 1;
    if (asks || orders || (may_come_late() && (!is_risky_ || request.make_substitute))) {
      std::lock_guard lock(building_);
      if (is_ready_) return;
      ask_child(/*is_urgent=*/!asks);
      if (asks || orders) throw NotReady();
      if (is_risky_ && !substitute_) substitute_ = request.make_substitute();
      std::lock_guard noting(registry().building);
      return note_use();
    }
  }
  finish();
}

void Kernel::finish() {
  if (is_ready_) return;
  Registry& all = registry();
  std::scoped_lock lock(building_, all.building);
  if (is_ready_) return;
  auto begin = std::chrono::steady_clock::now();
  CompileNotice notice(device);
  // A program that an optional choice asked for may be as risky as any.
  bool is_risky = is_risky_ || Haste::current() == Haste::asks;
  BuildGuard::run([&] {
    if (elsewhere_.valid()) ask_child(/*is_urgent=*/true);
    // One child's crash can leave the programs behind it untried.
    if (is_risky_ && !skips_trials() &&
        (!elsewhere_.valid() || elsewhere_.get().verdict.kind == Verdict::undecided)) {
      elsewhere_ = compile_elsewhere(device, source_, /*is_urgent=*/true);
    }
    Built built = elsewhere_.valid() ? elsewhere_.get() : Built{{Verdict::undecided}};
    if (is_risky && (built.verdict.kind == Verdict::unbuilt || built.verdict.kind == Verdict::hung))
      throw NotBuilt{built.verdict.reason};
    if (load(built.binary)) return;
    auto turn = turn_to_compile(device, source_);
    if (auto binary = load_binary(source_.key(device)); binary && load(*binary)) return;
    // Where no child could do it, this process takes the risk.
    try {
      program_ = from_source(device, source_);
      kernel_ = kernel_of(device, program_.get(), name_);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      if (is_risky) throw NotBuilt{why_not_built(error.what_without_backtrace())};
      throw;
    }
    if (std::string binary = binary_of(program_.get()); !binary.empty()) {
      store_binary(source_.key(device), binary);
      device.has_given_binary = true;
    }
  });
  ++all.stats.builds;
  all.stats.build_seconds += Seconds(std::chrono::steady_clock::now() - begin).count();
  become_ready();
}

Kernel& Kernel::finished_or_substitute(size_t group_size) {
  Haste haste(Haste::waits);
  std::string reason;
  try {
    finish();
    check_fits(group_size);
    return *this;
  } catch (const NotBuilt& failure) {
    reason = failure.reason;
  } catch (const Oversized& error) {
    if (!substitute_) throw;
    reason = error.what_without_backtrace();
  }
  return substitute_(reason);
}

void Kernel::check_fits(size_t group_size, size_t local_arguments) const {
  if (!is_ready_) return;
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
  if (!for_large_buffers_) {
    Haste haste(Haste::waits);
    for_large_buffers_ = &get(device, {file_, name_, defines_, many_registers_, generated_});
  }
  return *for_large_buffers_;
}

Kernel& Kernel::get(Device& device, const KernelRequest& request) {
  if (device.has_large_buffers && !request.defines.starts_with(kLargeBuffers)) {
    std::string defines = std::string(kLargeBuffers).append(request.defines);
    KernelRequest large = request;
    large.defines = defines;
    return get(device, large);
  }
  try {
    Kernel& kernel = find_or_add(device, request);
    if (!kernel.is_ready_) kernel.provide(request);
    return kernel;
  } catch (const c10::Error&) {
    if (device.properties.compiler_flaw.empty())
      require_trust(device);  // a refusal says more than one kernel's failure
    throw;
  }
}

Kernel& Kernel::find_or_add(Device& device, const KernelRequest& request) {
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
  std::lock_guard building(all.building);
  if (Kernel* known = find()) return *known;
  auto* kernel = new Kernel(device, request, subgroups);
  std::unique_lock lock(all.lookup);
  return *(all.kernels[key] = kernel);
}

std::string describe_parameters(Device& device, const std::string& name,
                                const std::string& source) {
  std::string options =
      build_options(device, {}, takes_subgroups(device, {})) + " -cl-kernel-arg-info";
  std::string key = Source{name, name + "\n" + source, options}.key(device);
  if (auto known = load_binary(key)) return *known;
  Handle<cl_program> program = from_source(device, {name, source, options, /*is_ours=*/false});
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
