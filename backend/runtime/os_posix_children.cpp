// Child processes.
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "runtime/os_posix.h"

namespace ocl::os {
namespace {

namespace fs = std::filesystem;

constexpr int kAnswerFile = 3;

fs::path own_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&start_child), &library);
  return fs::path(library.dli_fname ? library.dli_fname : "").parent_path();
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
// With `is_whole`, it stops after one frame.
bool listen(pid_t child, int pipe, std::optional<std::chrono::seconds> patience,
            std::string& answer, bool* is_whole) {
  // Pauses are counted, and no clock is read, so that time spent suspended does not count.
  constexpr std::chrono::milliseconds kPause{100};
  for (int pauses = 0; !patience || pauses * kPause < *patience;) {
    bool ended = has_ended(child);
    pollfd waiting{pipe, POLLIN};
    int ready = poll(&waiting, 1, ended ? 0 : kPause.count());
    if (ready > 0) {
      char bytes[16384];
      ssize_t count = TEMP_FAILURE_RETRY(read(pipe, bytes, sizeof bytes));
      if (count <= 0) return true;
      answer.append(bytes, count);
      if (is_whole && (*is_whole = unframe(answer))) return true;
      pauses = 0;
    } else if (ended) {
      return true;
    }
    pauses += ready == 0;
  }
  return false;
}

ChildResult collect(pid_t child, int pipe, std::optional<std::chrono::seconds> patience,
                    bool is_server) {
  ChildResult result;
  result.timed_out =
      !listen(child, pipe, patience, result.answer, is_server ? &result.is_whole : nullptr);
  if (result.is_whole) return result;
  close(pipe);
  if (result.timed_out) kill(child, SIGKILL);
  // There is no status if this process ignores SIGCHLD.
  if (int status; TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child) {
    constexpr int kFaults[] = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    result.ended_itself = WIFEXITED(status) || std::ranges::count(kFaults, WTERMSIG(status));
  }
  return result;
}

// A child, and this end of the sockets that join it to this process.
struct Started {
  Started(const std::string& name, std::vector<std::string> arguments) {
    std::string program = own_folder() / name;
    arguments.insert(arguments.begin(), program);
    int ends[2], error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? errno : 0;
    if (!error) {
      error = spawn(child, std::move(arguments), ends[1]);
      close(ends[1]);
      if (error) close(ends[0]);
    }
    if (error) problem = program + ": " + std::generic_category().message(error);
    pipe = error ? -1 : ends[0];
  }

  pid_t child = 0;
  int pipe = -1;
  std::string problem;
};

// A closed socket must not raise SIGPIPE.
bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace

Child start_child(const std::string& name, std::vector<std::string> arguments) {
  return [started = Started(name, std::move(arguments))](auto patience) {
    return started.pipe < 0 ? ChildResult{.problem = started.problem}
                            : collect(started.child, started.pipe, patience, /*is_server=*/false);
  };
}

Server start_server(const std::string& name, std::vector<std::string> arguments) {
  std::shared_ptr<Started> started(new Started(name, std::move(arguments)), [](Started* ending) {
    if (ending->pipe >= 0) collect(ending->child, ending->pipe, std::chrono::seconds(0), false);
    delete ending;
  });
  return [started](std::string_view request, std::chrono::seconds patience) {
    if (started->pipe < 0) return ChildResult{.problem = started->problem};
    send_all(started->pipe, framed(request));
    ChildResult result = collect(started->child, started->pipe, patience, /*is_server=*/true);
    if (!result.is_whole) started->pipe = -1;
    return result;
  };
}

// A fork of the parent may keep its socket open, so this also ends when the parent changes.
std::optional<std::string> next_request() {
  static const pid_t parent = getppid();
  constexpr int kPause = 1000;  // milliseconds
  std::string request;
  while (!unframe(request)) {
    pollfd waiting{kAnswerFile, POLLIN};
    if (getppid() != parent) return std::nullopt;
    if (poll(&waiting, 1, kPause) <= 0) continue;
    char bytes[16384];
    ssize_t count = TEMP_FAILURE_RETRY(read(kAnswerFile, bytes, sizeof bytes));
    if (count <= 0) return std::nullopt;
    request.append(bytes, count);
  }
  return request;
}

bool answer_parent(std::string_view bytes) { return send_all(kAnswerFile, bytes); }

bool is_parent_listening() {
  pollfd closed{kAnswerFile};
  return poll(&closed, 1, 0) <= 0;
}

void work_undisturbed() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) sigaddset(&blocked, number);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
}

void end_now(int status) { _exit(status); }

}  // namespace ocl::os
