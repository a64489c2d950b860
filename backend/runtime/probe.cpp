#include "runtime/probe.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "runtime/disk_cache.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

using namespace std::string_literals;

std::filesystem::path folder_of(auto* function) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(function), &library);
  return std::filesystem::path(library.dli_fname ? library.dli_fname : "").parent_path();
}

std::optional<int> ask_child() {
  // The child's own name for the pipe; drivers may write to the standard streams.
  constexpr int kAnswer = 3;
  std::string program = folder_of(&count_devices_in_child) / "count_devices";
  std::string inherited = setting("LD_LIBRARY_PATH");
  std::string libraries = c10::str("LD_LIBRARY_PATH=", folder_of(&c10::warn).string(),
                                   inherited.empty() ? "" : ":", inherited);
  std::vector<char*> environment{libraries.data()};
  for (char** variable = environ; *variable; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_LIBRARY_PATH="))
      environment.push_back(*variable);
  }
  environment.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return std::nullopt;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kAnswer);
  for (int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
  }
  pid_t child;
  char* arguments[] = {program.data(), nullptr};
  bool spawned =
      !posix_spawn(&child, program.c_str(), &actions, nullptr, arguments, environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  // It writes a zero as it starts, and then the count.
  std::optional<int> count;
  for (int word, words = 0; spawned && words < 2; ++words, count = word) {
    if (TEMP_FAILURE_RETRY(read(ends[0], &word, sizeof word)) != sizeof word) break;
  }
  close(ends[0]);
  if (spawned) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return count;
}

// What the count depends on: this boot, the user, the drivers' files and their settings.
std::string circumstances() {
  std::ostringstream key;
  key << "device count " << getuid() << " "
      << std::ifstream("/proc/sys/kernel/random/boot_id").rdbuf();
  for (const std::string& path : {setting("OCL_ICD_VENDORS"), "/etc/OpenCL/vendors"s,
                                  "/etc/ld.so.cache"s, "/dev/dri"s, "/dev/kfd"s}) {
    std::error_code absent;
    key << std::filesystem::last_write_time(path, absent).time_since_epoch().count() << " "
        << access(path.c_str(), R_OK) << "\n";
  }
  for (char** entry = environ; *entry; ++entry) {
    std::string_view variable = *entry, name = variable.substr(0, variable.find('='));
    auto is_in_name = [&](const char* part) { return name.find(part) != name.npos; };
    if (std::ranges::any_of(std::array{"CL", "DEVICE", "GPU", "ZE_", "LD_"}, is_in_name))
      key << variable << "\n";
  }
  return key.str();
}

// Having no device is not remembered, so that a driver works as soon as it is mended.
std::optional<int> recall_or_ask() {
  std::string key = circumstances();
  if (auto known = load_binary(key); known && known->size() == 1) return known->front();
  std::optional<int> count = ask_child();
  if (count > 0) store_binary(key, std::string(1, *count));
  return count;
}

}  // namespace

std::optional<int> count_devices_in_child() noexcept {
  static const std::optional<int> count = recall_or_ask();
  return count;
}

}  // namespace ocl
