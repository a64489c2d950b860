// Libraries, the environment, memory and files.
#include "runtime/os_posix.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <span>
#include <sstream>
#include <system_error>

namespace ocl::os {
namespace {

namespace fs = std::filesystem;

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

void with_library(std::string_view name, const std::function<void(const dl_phdr_info&)>& use) {
  auto visit = [&](const dl_phdr_info& library) {
    if (fs::path(library.dlpi_name).filename() == name) use(library);
    return 0;
  };
  dl_iterate_phdr([](dl_phdr_info* library, size_t,
                     void* given) { return (*static_cast<decltype(visit)*>(given))(*library); },
                  &visit);
}

const char* const kLoaderAdvice =
    "the OpenCL loader (libOpenCL.so.1) is not installed. Install it (ocl-icd-libopencl1 on Debian "
    "and Ubuntu, ocl-icd on Fedora and Arch) and a driver";

void* open_loader(const std::string& path, std::string& problem) {
  void* loader = dlopen(path.empty() ? "libOpenCL.so.1" : path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!loader) problem = dlerror();
  return loader;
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

void call_at_exit(void (*function)()) { std::atexit(function); }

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

void unset_variable(const char* name) { unsetenv(name); }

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

static void make_folder_of(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path.parent_path(), error)) {
    fs::permissions(path.parent_path(), fs::perms::owner_all, error);
  }
}

bool write_atomically(const fs::path& path, const std::string& bytes) {
  make_folder_of(path);
  std::error_code error;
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

std::shared_ptr<void> lock_file(const fs::path& path) {
  make_folder_of(path);
  int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  if (file < 0) return nullptr;
  TEMP_FAILURE_RETRY(flock(file, LOCK_EX));
  // Closing alone would leave it to a fork made meanwhile.
  return {nullptr, [file](void*) { flock(file, LOCK_UN), close(file); }};
}

}  // namespace ocl::os
