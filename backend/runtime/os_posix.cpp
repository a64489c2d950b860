#include "runtime/os.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <functional>
#include <span>
#include <sstream>
#include <system_error>

namespace ocl::os {
namespace {

namespace fs = std::filesystem;

constexpr int kAnswerFile = 3;

fs::path own_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&run_child), &library);
  return fs::path(library.dli_fname ? library.dli_fname : "").parent_path();
}

// Calls `use` for each loaded library of that name.
void with_library(std::string_view name, const std::function<void(const dl_phdr_info&)>& use) {
  auto visit = [&](const dl_phdr_info& library) {
    if (fs::path(library.dlpi_name).filename() == name) use(library);
    return 0;
  };
  dl_iterate_phdr([](dl_phdr_info* library, size_t,
                     void* given) { return (*static_cast<decltype(visit)*>(given))(*library); },
                  &visit);
}

// This process's, with torch's libraries first on the path.
std::vector<std::string> child_environment() {
  std::string path = variable("LD_LIBRARY_PATH");
  with_library("libc10.so", [&](const dl_phdr_info& library) {
    path = fs::path(library.dlpi_name).parent_path().string() + (path.empty() ? "" : ":") + path;
  });
  std::vector<std::string> variables = environment();
  std::erase_if(variables, [](auto& entry) { return entry.starts_with("LD_LIBRARY_PATH="); });
  variables.push_back("LD_LIBRARY_PATH=" + path);
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns an error's number, or zero.
int spawn(pid_t& child, std::vector<std::string> command, int answer) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, answer, kAnswerFile);
  for (int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
  }
  std::vector<std::string> environment = child_environment();
  int error = posix_spawn(&child, command[0].c_str(), &actions, nullptr,
                          pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

bool has_ended(pid_t child) {
  siginfo_t facts{};
  return waitid(P_PID, child, &facts, WEXITED | WNOHANG | WNOWAIT) || facts.si_pid;
}

// Returns false if patience ran out. The pipe may outlive the child, in a process forked meanwhile.
bool listen(pid_t child, int pipe, std::optional<std::chrono::seconds> patience,
            std::string& answer) {
  // Pauses are counted, and no clock is read, so that time spent suspended does not count.
  constexpr std::chrono::milliseconds kPause{100};
  for (int pauses = 0; !patience || pauses * kPause < *patience;) {
    bool ended = has_ended(child);
    pollfd waiting{pipe, POLLIN};
    int ready = poll(&waiting, 1, ended ? 0 : kPause.count());
    if (ready > 0) {
      char bytes[1024];
      ssize_t count = TEMP_FAILURE_RETRY(read(pipe, bytes, sizeof bytes));
      if (count <= 0) return true;
      answer.append(bytes, count);
      pauses = 0;
    } else if (ended) {
      return true;
    }
    pauses += ready == 0;
  }
  return false;
}

// Returns how many entries it rewrote in one library's table of imported functions.
int redirect(const dl_phdr_info& library, std::string_view wanted, void* replacement) {
  std::span segments(library.dlpi_phdr, library.dlpi_phnum);
  auto segment = [&](uint32_t type) {
    auto found = std::ranges::find(segments, type, &ElfW(Phdr)::p_type);
    return found == segments.end() ? ElfW(Phdr){} : *found;
  };
  if (!segment(PT_DYNAMIC).p_vaddr) return 0;
  auto value = [&](int64_t tag) -> uintptr_t {
    auto* entry =
        reinterpret_cast<const ElfW(Dyn)*>(library.dlpi_addr + segment(PT_DYNAMIC).p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_un.d_val;
  };
  // Some loaders have already added the library's base to these.
  auto address = [&](int64_t tag) {
    return value(tag) + (value(tag) < library.dlpi_addr ? library.dlpi_addr : 0);
  };
  auto* symbols = reinterpret_cast<const ElfW(Sym)*>(address(DT_SYMTAB));
  auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));
  uintptr_t page = getpagesize(), locked = library.dlpi_addr + segment(PT_GNU_RELRO).p_vaddr;
  uintptr_t locked_end = (locked + segment(PT_GNU_RELRO).p_memsz) / page * page;
  int count = 0;
  for (auto [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    for (const auto& entry : std::span(reinterpret_cast<const ElfW(Rela)*>(address(table)),
                                       value(size) / sizeof(ElfW(Rela)))) {
      size_t symbol = ELF64_R_SYM(entry.r_info);
      if (!symbol || names + symbols[symbol].st_name != wanted) continue;
      uintptr_t slot = library.dlpi_addr + entry.r_offset;
      void* start = reinterpret_cast<void*>(slot / page * page);
      bool is_locked = slot >= locked && slot < locked_end;
      if (is_locked && mprotect(start, page, PROT_READ | PROT_WRITE)) continue;
      *reinterpret_cast<void**>(slot) = replacement;
      if (is_locked) mprotect(start, page, PROT_READ);
      ++count;
    }
  }
  return count;
}

}  // namespace

const char* const kLoaderAdvice =
    "the OpenCL loader (libOpenCL.so.1) is not installed. Install it (ocl-icd-libopencl1 on Debian "
    "and Ubuntu) and a driver";
const char* const kDriverAdvice =
    "intel-opencl-icd for Intel GPUs, rocm-opencl-icd or mesa-opencl-icd (with "
    "RUSTICL_ENABLE=radeonsi) for AMD GPUs, or pocl-opencl-icd to run on the CPU";

void* open_loader(const std::string& path, std::string& problem) {
  void* loader = dlopen(path.empty() ? "libOpenCL.so.1" : path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!loader) problem = dlerror();
  return loader || !path.empty() ? loader : dlopen("libOpenCL.so", RTLD_NOW | RTLD_LOCAL);
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

bool redirect_device_parser(void* replacement) {
  constexpr std::string_view kParser =
      "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
  int count = 0;
  for (const char* name : {"libtorch_python.so", "libtorch_cpu.so"}) {
    with_library(name, [&](auto& library) { count += redirect(library, kParser, replacement); });
  }
  return count;
}

void call_in_forked_children(void (*function)()) { pthread_atfork(nullptr, nullptr, function); }

bool has_terminal() { return isatty(STDERR_FILENO); }

std::vector<std::string> environment() {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry; ++entry) variables.push_back(*entry);
  return variables;
}

std::string variable(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

void set_variable(const char* name, const char* value, bool overwrite) {
  setenv(name, value, overwrite);
}

std::string home_folder() { return variable("HOME"); }

fs::path folder_of_caches() {
  return home_folder().empty() ? "" : fs::path(home_folder()) / ".cache";
}

std::string drivers_state() {
  std::ostringstream state;
  state << getuid() << " " << std::ifstream("/proc/sys/kernel/random/boot_id").rdbuf();
  std::string chosen = variable("OCL_ICD_VENDORS");
  for (const char* path :
       {chosen.c_str(), "/etc/OpenCL/vendors", "/etc/ld.so.cache", "/dev/dri", "/dev/kfd"}) {
    std::error_code absent;
    state << fs::last_write_time(path, absent).time_since_epoch().count() << " "
          << access(path, R_OK) << "\n";
  }
  return state.str();
}

std::shared_ptr<void> keep_signal_handlers() {
  std::array<struct sigaction, 32> saved{};
  for (size_t number = 1; number < saved.size(); ++number)
    sigaction(number, nullptr, &saved[number]);
  return {nullptr, [saved](void*) {
            for (size_t number = 1; number < saved.size(); ++number)
              sigaction(number, &saved[number], nullptr);
          }};
}

void Unmap::operator()(char* address) const { munmap(address, size); }

Mapping map(size_t size, bool usable) {
  int protection = usable ? PROT_READ | PROT_WRITE : PROT_NONE;
  void* address = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return Mapping(address == MAP_FAILED ? nullptr : static_cast<char*>(address), {size});
}

void prefer_huge_pages(void* address, size_t size) { madvise(address, size, MADV_HUGEPAGE); }

std::optional<size_t> available_memory() {
  std::ifstream facts("/proc/meminfo");
  for (std::string word; facts >> word;) {
    if (size_t kib; word == "MemAvailable:" && facts >> kib) return kib << 10;
  }
  return std::nullopt;
}

std::string read_if_trusted(const fs::path& path) {
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return {};
  std::string bytes;
  struct stat facts;
  if (!fstat(file, &facts) && S_ISREG(facts.st_mode) && !(facts.st_mode & (S_IWGRP | S_IWOTH)) &&
      (facts.st_uid == geteuid() || facts.st_uid == 0)) {
    bytes.resize(facts.st_size);
    bytes.resize(std::max<ssize_t>(0, read(file, bytes.data(), bytes.size())));
    futimens(file, nullptr);  // marks it as used
  }
  close(file);
  return bytes;
}

bool write_atomically(const fs::path& path, const std::string& bytes) {
  std::error_code error;
  if (fs::create_directories(path.parent_path(), error)) {
    fs::permissions(path.parent_path(), fs::perms::owner_all, error);
  }
  std::string temporary = path.string() + ".XXXXXX";
  int file = mkstemp(temporary.data());
  if (file < 0) return false;
  bool whole = write(file, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
  whole &= close(file) == 0;
  if (whole) fs::rename(temporary, path, error);
  if (whole && !error) return true;
  fs::remove(temporary, error);
  return false;
}

ChildResult run_child(const std::string& name, std::vector<std::string> arguments,
                      std::optional<std::chrono::seconds> patience) {
  std::string program = own_folder() / name;
  auto refused = [&](int error) {
    return ChildResult{.problem = program + ": " + std::generic_category().message(error)};
  };
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return refused(errno);
  arguments.insert(arguments.begin(), program);
  pid_t child;
  int error = spawn(child, std::move(arguments), ends[1]);
  close(ends[1]);
  ChildResult result;
  result.timed_out = !error && !listen(child, ends[0], patience, result.answer);
  close(ends[0]);
  if (error) return refused(error);
  if (result.timed_out) kill(child, SIGKILL);
  // There is no status if this process ignores SIGCHLD.
  if (int status; TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child) {
    constexpr int kFaults[] = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    result.ended_itself = WIFEXITED(status) || std::ranges::count(kFaults, WTERMSIG(status));
  }
  return result;
}

bool answer_parent(std::string_view bytes) {
  return write(kAnswerFile, bytes.data(), bytes.size()) == std::ssize(bytes);
}

void end_quietly_with_parent() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
}

}  // namespace ocl::os
