// Everything that torch-ocl asks of the operating system. os_posix.cpp and os_windows.cpp implement
// it, without torch. All text is UTF-8.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ocl::os {

inline std::filesystem::path path_of(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string text_of(const std::filesystem::path& path) {
  std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// For messages: what to do with no loader.
extern const char* const kLoaderAdvice;

// The OpenCL loader at `path`, or with none the system's. If it gives null, `problem` says why.
void* open_loader(const std::string& path, std::string& problem);
void* find_symbol(void* library, const char* name);

// Makes torch's calls of c10::Device::Device(const std::string&) go to a function that takes the
// object's address too, and returns it. Returns whether there were any.
bool redirect_device_parser(void* replacement);

void call_in_forked_children(void (*function)());
// Not on Windows, where a library's handlers run after every other thread has been killed.
void call_at_exit(void (*function)());
bool has_terminal();  // for errors
std::vector<std::string> environment();
std::string variable(const char* name);  // empty if it is not set
void set_variable(const char* name, const char* value, bool overwrite);
void unset_variable(const char* name);

// Each is empty if it is unknown.
std::string home_folder();
std::filesystem::path folder_of_caches();

// Text that changes with the boot, the user, and the files of the drivers.
std::string drivers_state();

// What the system calls itself, from the most to the least specific, as in "ubuntu 24.04", "ubuntu"
// and "debian".
std::vector<std::string> system_names();

// A GPU in this machine, whether or not it has an OpenCL driver.
struct Gpu {
  uint32_t maker = 0;         // its PCI vendor, or zero if that is hidden
  std::string obstacle = {};  // a sentence, if this process may not use it
};
std::vector<Gpu> gpus();

// In bytes. The firmware sets some memory aside for an AMD APU, and the kernel lends it more.
struct ApuMemory {
  size_t set_aside = 0, used = 0, lendable = 0;  // `used` is of what is set aside
};
ApuMemory apu_memory(const std::string& pci_address);  // zeros if it is unknown

// Puts the process's signal handlers back when it is destroyed.
std::shared_ptr<void> keep_signal_handlers();

struct Unmap {
  size_t size;
  void operator()(char* address) const;
};
using Mapping = std::unique_ptr<char, Unmap>;

// Addresses that fault unless they are `usable`. Null if there is no room.
Mapping map(size_t size, bool usable);
void prefer_huge_pages(void* address, size_t size);
std::optional<size_t> available_memory();  // it counts the page cache as free

// Empty if somebody else could have written the file. It marks the file as used.
std::string read_if_trusted(const std::filesystem::path& path);

// A reader sees the old file or the new one, never a part. Returns false on failure.
bool write_atomically(const std::filesystem::path& path, const std::string& bytes);

// Waits until no other process holds the file, and holds it while the result lives. Where the file
// cannot be made, it holds nothing.
std::shared_ptr<void> lock_file(const std::filesystem::path& path);

struct ChildResult {
  std::string answer;
  std::string problem;  // why it could not start
  bool timed_out = false;
  bool ended_itself = false;  // by exiting or by a fault, and not by a signal from outside
  bool is_whole = false;      // a server has answered, and lives on
};

// Waits for a child to end, and is called once. A child that adds nothing to its answer for
// `patience` is killed.
using Child = std::function<ChildResult(std::optional<std::chrono::seconds> patience)>;

// Starts one of backend/programs, which lie beside this library.
Child start_child(const std::string& name, std::vector<std::string> arguments = {});

// Sends a request to a child that lasts, and waits for its answer. Unless that comes whole, the
// child has ended. It ends once the last copy of this is gone.
using Server = std::function<ChildResult(std::string_view request, std::chrono::seconds patience)>;
Server start_server(const std::string& name, std::vector<std::string> arguments);

// A server's requests and answers travel as their length, a newline and their bytes.
inline std::string framed(std::string_view bytes) {
  return (std::to_string(bytes.size()) + "\n").append(bytes);
}

// If `bytes` are a whole frame, leaves only what it holds.
inline bool unframe(std::string& bytes) {
  size_t start = bytes.find('\n') + 1;
  if (!start || bytes.size() - start < std::stoull(bytes.substr(0, start))) return false;
  bytes.erase(0, start);
  return true;
}

// For a server. There is none once the parent is gone.
std::optional<std::string> next_request();

// For any child. Its answer has a pipe of its own, since drivers write to the standard streams.
bool answer_parent(std::string_view bytes);
bool is_parent_listening();
// After this, Ctrl-C does not reach the child, and its crash leaves no core dump and no dialog.
void work_undisturbed();
[[noreturn]] void end_now(int status);  // no library is unloaded, as a driver may hang there

}  // namespace ocl::os
