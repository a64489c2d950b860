// Libraries, the environment and memory.
#include "runtime/os_windows.h"

#include <cstdlib>
#include <cstring>

namespace ocl::os {
namespace {

namespace fs = std::filesystem;

constexpr wchar_t kAdapters[] =
    LR"(SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318})";

// Returns how many entries it rewrote in one library's table of imported functions.
int redirect(HMODULE library, std::string_view wanted, void* replacement) {
  char* base = reinterpret_cast<char*>(library);
  auto* headers = reinterpret_cast<IMAGE_NT_HEADERS*>(
      base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew);
  DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  int count = 0;
  for (auto* from = reinterpret_cast<IMAGE_IMPORT_DESCRIPTOR*>(base + table); table && from->Name;
       ++from) {
    if (!from->OriginalFirstThunk) continue;
    auto* name = reinterpret_cast<IMAGE_THUNK_DATA*>(base + from->OriginalFirstThunk);
    for (auto** slot = reinterpret_cast<void**>(base + from->FirstThunk); name->u1.AddressOfData;
         ++name, ++slot) {
      if (IMAGE_SNAP_BY_ORDINAL(name->u1.Ordinal)) continue;
      const char* text = base + name->u1.AddressOfData + offsetof(IMAGE_IMPORT_BY_NAME, Name);
      DWORD before;
      if (text != wanted || !VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &before)) continue;
      *slot = replacement;
      VirtualProtect(slot, sizeof *slot, before, &before);
      ++count;
    }
  }
  return count;
}

// When a key of the machine's registry, or any key just beneath it, last changed.
std::string changes_of(const wchar_t* name) {
  HKEY key;
  if (RegOpenKeyExW(HKEY_LOCAL_MACHINE, name, 0, KEY_READ, &key)) return "none\n";
  std::string times;
  FILETIME time{};
  RegQueryInfoKeyW(key, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                   nullptr, nullptr, &time);
  for (DWORD index = 0;; ++index) {
    times += std::to_string(uint64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime) + " ";
    wchar_t child[256];
    DWORD length = std::size(child);
    if (RegEnumKeyExW(key, index, child, &length, nullptr, nullptr, nullptr, &time)) break;
  }
  RegCloseKey(key);
  return times + "\n";
}

}  // namespace

const char* const kLoaderAdvice =
    "the OpenCL loader (OpenCL.dll) is not installed. It comes with a driver, so install one";

std::string describe_error(DWORD error) {
  wchar_t text[512];
  DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr,
                                error, 0, text, std::size(text), nullptr);
  while (length && std::wcschr(L". \r\n", text[length - 1])) --length;
  return length ? text_of(std::wstring(text, length)) : "error " + std::to_string(error);
}

void* open_loader(const std::string& path, std::string& problem) {
  // Neither search takes in the working folder, where anyone may have left an OpenCL.dll.
  fs::path file = path.empty() ? "OpenCL.dll" : path_of(path).make_preferred();
  DWORD places = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  if (std::error_code ignored; file.has_parent_path()) {
    file = fs::absolute(file, ignored);
    places |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
  }
  HMODULE loader = LoadLibraryExW(file.c_str(), nullptr, places);
  if (DWORD error = GetLastError(); !loader) problem = text_of(file) + ": " + describe_error(error);
  return loader;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

bool redirect_device_parser(void* replacement) {
  constexpr std::string_view kParser =
      "??0Device@c10@@QEAA@AEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@@Z";
  int count = 0;
  for (const wchar_t* name : {L"torch_python.dll", L"torch_cpu.dll"}) {
    if (HMODULE library = GetModuleHandleW(name)) count += redirect(library, kParser, replacement);
  }
  return count;
}

void call_in_forked_children(void (*)()) {}  // Windows does not fork

void call_at_exit(void (*)()) {}

bool has_terminal() {
  DWORD mode;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode);
}

std::vector<std::string> environment() {
  std::vector<std::string> variables;
  wchar_t* block = GetEnvironmentStringsW();
  for (const wchar_t* entry = block; *entry; entry += std::wcslen(entry) + 1)
    variables.push_back(text_of(entry));
  FreeEnvironmentStringsW(block);
  return variables;
}

std::string variable(const char* name) {
  std::wstring value(GetEnvironmentVariableW(wide(name).c_str(), nullptr, 0), 0);
  value.resize(GetEnvironmentVariableW(wide(name).c_str(), value.data(), value.size()));
  return text_of(value);
}

// Through the C library, whose own copy of the environment a driver's getenv() reads.
void set_variable(const char* name, const char* value, bool overwrite) {
  if (overwrite || variable(name).empty()) _wputenv_s(wide(name).c_str(), wide(value).c_str());
}

void unset_variable(const char* name) { _wputenv_s(wide(name).c_str(), L""); }

std::string home_folder() { return variable("USERPROFILE"); }

fs::path folder_of_caches() { return path_of(variable("LOCALAPPDATA")); }

std::string drivers_state() {
  DWORD boot = 0, size = sizeof boot;
  RegGetValueW(
      HKEY_LOCAL_MACHINE,
      LR"(SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters)",
      L"BootId", RRF_RT_REG_DWORD, nullptr, &boot, &size);
  // Graphics drivers register under their adapters, and others under Khronos's key.
  return text_of(user_id()) + " " + std::to_string(boot) + "\n" +
         changes_of(LR"(SOFTWARE\Khronos\OpenCL\Vendors)") + changes_of(kAdapters);
}

std::vector<std::string> system_names() { return {"windows"}; }

std::vector<Gpu> gpus() {
  std::vector<Gpu> found;
  // They are numbered from 0000, with gaps where a card has been removed.
  for (int index = 0; index < 64; ++index) {
    std::wstring key = kAdapters + (L"\\" + std::to_wstring(10000 + index).substr(1));
    wchar_t id[256];  // as in PCI\VEN_1002&DEV_744C
    DWORD size = sizeof id;
    if (!RegGetValueW(HKEY_LOCAL_MACHINE, key.c_str(), L"MatchingDeviceId", RRF_RT_REG_SZ, nullptr,
                      id, &size) &&
        !_wcsnicmp(id, LR"(PCI\VEN_)", 8)) {
      found.push_back({static_cast<uint32_t>(std::wcstoul(id + 8, nullptr, 16))});
    }
  }
  return found;
}

ApuMemory apu_memory(const std::string&) { return {}; }  // the driver reports all of it

// What Windows has in their place is the handler of last resort for a fault.
std::shared_ptr<void> keep_signal_handlers() {
  LPTOP_LEVEL_EXCEPTION_FILTER saved = SetUnhandledExceptionFilter(nullptr);
  SetUnhandledExceptionFilter(saved);
  return {nullptr, [saved](void*) { SetUnhandledExceptionFilter(saved); }};
}

void Unmap::operator()(char* address) const { VirtualFree(address, 0, MEM_RELEASE); }

Mapping map(size_t size, bool usable) {
  void* address = VirtualAlloc(nullptr, size, MEM_RESERVE | (usable ? MEM_COMMIT : 0),
                               usable ? PAGE_READWRITE : PAGE_NOACCESS);
  return Mapping(static_cast<char*>(address), {size});
}

void prefer_huge_pages(void*, size_t) {}  // they need a privilege that users lack

std::optional<size_t> available_memory() {
  MEMORYSTATUSEX facts{sizeof facts};
  if (!GlobalMemoryStatusEx(&facts)) return std::nullopt;
  return facts.ullAvailPhys;
}

}  // namespace ocl::os
