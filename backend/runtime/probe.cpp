#include "runtime/probe.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

#include "runtime/settings.h"

namespace ocl {
namespace {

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

}  // namespace

std::optional<int> count_devices_in_child() noexcept {
  static const std::optional<int> count = ask_child();
  return count;
}

}  // namespace ocl
