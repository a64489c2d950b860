// Child processes.
#include <algorithm>
#include <array>
#include <cwchar>

#include "runtime/os_windows.h"

namespace ocl::os {
namespace {

namespace fs = std::filesystem;

constexpr char kAnswerVariable[] = "_OCL_ANSWER_PIPE";  // the number of the child's handle
constexpr char kRequestVariable[] = "_OCL_REQUEST_PIPE";

// The ends that a child has: for its answers, and for the requests to it.
using Pipes = std::array<HANDLE, 2>;

fs::path folder_of(HMODULE library) {
  std::wstring path(32768, 0);
  path.resize(GetModuleFileNameW(library, path.data(), path.size()));
  return fs::path(path).parent_path();
}

fs::path own_folder() {
  HMODULE library = nullptr;
  GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      reinterpret_cast<const wchar_t*>(kAnswerVariable), &library);
  return folder_of(library);
}

// This process's, with torch's libraries first on the path. Python's folder has the C++ runtime.
std::wstring child_environment(const Pipes& pipes) {
  std::wstring path = folder_of(nullptr).wstring() + L";" + wide(variable("PATH"));
  if (HMODULE torch = GetModuleHandleW(L"c10.dll")) path = folder_of(torch).wstring() + L";" + path;
  auto naming = [](const char* name, HANDLE pipe) {
    return wide(name) + L"=" + std::to_wstring(reinterpret_cast<uintptr_t>(pipe)) + L'\0';
  };
  std::wstring block = naming(kAnswerVariable, pipes[0]) + naming(kRequestVariable, pipes[1]) +
                       L"PATH=" + path + L'\0';
  for (const std::string& entry : environment()) {
    if (_strnicmp(entry.c_str(), "PATH=", 5) && !entry.starts_with("_OCL_"))
      block += wide(entry) + L'\0';
  }
  return block;
}

// Backslashes are doubled only where a quotation mark follows them.
std::wstring quoted(const std::wstring& argument) {
  std::wstring text = L"\"";
  size_t slashes = 0;
  for (wchar_t letter : argument) {
    if (letter == L'"') text.append(slashes + 1, L'\\');
    slashes = letter == L'\\' ? slashes + 1 : 0;
    text += letter;
  }
  return text.append(slashes, L'\\') + L'"';
}

// Returns an error's number, or zero. The child inherits only its pipes, and is left suspended.
DWORD spawn(PROCESS_INFORMATION& child, const fs::path& program,
            const std::vector<std::string>& arguments, Pipes pipes) {
  std::wstring command = quoted(program.wstring()), variables = child_environment(pipes);
  for (const std::string& argument : arguments) command += L" " + quoted(wide(argument));
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<char> room(size);
  STARTUPINFOEXW start{{sizeof start}, reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(room.data())};
  start.StartupInfo.dwFlags = STARTF_USESTDHANDLES;  // which are null
  if (!InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &size)) return GetLastError();
  DWORD flags = CREATE_SUSPENDED | DETACHED_PROCESS | CREATE_UNICODE_ENVIRONMENT |
                EXTENDED_STARTUPINFO_PRESENT;
  bool started =
      SetHandleInformation(pipes[0], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
      SetHandleInformation(pipes[1], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
      UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                pipes.data(), sizeof pipes, nullptr, nullptr) &&
      CreateProcessW(program.c_str(), command.data(), nullptr, nullptr, TRUE, flags,
                     variables.data(), nullptr, &start.StartupInfo, &child);
  DWORD error = started ? 0 : GetLastError();
  DeleteProcThreadAttributeList(start.lpAttributeList);
  return error;
}

// The crash of a process in the job shows no dialog.
Owned job_for(HANDLE process) {
  Owned job = own(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(job.get(), process);
  return job;
}

// Returns false if patience ran out. Pauses are counted, so that time spent asleep does not count.
// With `is_whole`, it stops after one frame.
bool listen(HANDLE child, HANDLE pipe, std::optional<std::chrono::seconds> patience,
            std::string& answer, bool* is_whole) {
  constexpr std::chrono::milliseconds kPause{15};
  bool ended = false;
  for (int pauses = 0; !patience || pauses * kPause < *patience; ++pauses) {
    for (DWORD count; PeekNamedPipe(pipe, nullptr, 0, nullptr, &count, nullptr) && count;) {
      char bytes[1024];
      if (!ReadFile(pipe, bytes, std::min<DWORD>(count, sizeof bytes), &count, nullptr)) break;
      answer.append(bytes, count);
      if (is_whole && (*is_whole = unframe(answer))) return true;
      pauses = 0;
    }
    if (ended) return true;
    ended = WaitForSingleObject(child, kPause.count()) != WAIT_TIMEOUT;
    if (ended) pauses = 0;
  }
  return false;
}

struct Running {
  Owned process, job, pipe, requests;
  std::string problem;
};

ChildResult collect(const Running& child, std::optional<std::chrono::seconds> patience,
                    bool is_server) {
  ChildResult result{.problem = child.problem};
  if (!child.process) return result;
  result.timed_out = !listen(child.process.get(), child.pipe.get(), patience, result.answer,
                             is_server ? &result.is_whole : nullptr);
  if (result.is_whole) return result;
  if (result.timed_out) TerminateProcess(child.process.get(), 1);
  // The Task Manager and LLVM's fatal errors both give the status 1. Taking a crash for a kill
  // would let the parent crash too.
  result.ended_itself = !result.timed_out;
  return result;
}

HANDLE pipe_named(const char* name) {
  return reinterpret_cast<HANDLE>(std::strtoull(variable(name).c_str(), nullptr, 10));
}

bool write_all(HANDLE pipe, std::string_view bytes) {
  DWORD count = 0;
  return WriteFile(pipe, bytes.data(), static_cast<DWORD>(bytes.size()), &count, nullptr) &&
         count == bytes.size();
}

Running start(const std::string& name, const std::vector<std::string>& arguments) {
  fs::path program = own_folder() / path_of(name + ".exe");
  auto refused = [&](DWORD error) {
    return Running{.problem = text_of(program) + ": " + describe_error(error)};
  };
  Owned reading[2], writing[2];
  for (int i : {0, 1}) {
    HANDLE ends[2];
    if (!CreatePipe(&ends[0], &ends[1], nullptr, 1 << 20)) return refused(GetLastError());
    reading[i].reset(ends[0]), writing[i].reset(ends[1]);
  }
  PROCESS_INFORMATION child{};
  if (DWORD error = spawn(child, program, arguments, {writing[0].get(), reading[1].get()}))
    return refused(error);
  Running running{Owned(child.hProcess), job_for(child.hProcess), std::move(reading[0]),
                  std::move(writing[1])};
  ResumeThread(Owned(child.hThread).get());
  return running;
}

}  // namespace

Child start_child(const std::string& name, std::vector<std::string> arguments) {
  return [running = std::make_shared<Running>(start(name, arguments))](auto patience) {
    return collect(*running, patience, /*is_server=*/false);
  };
}

// The child ends when its pipe of requests closes.
Server start_server(const std::string& name, std::vector<std::string> arguments) {
  auto running = std::make_shared<Running>(start(name, arguments));
  return [running](std::string_view request, std::chrono::seconds patience) {
    write_all(running->requests.get(), framed(request));
    return collect(*running, patience, /*is_server=*/true);
  };
}

std::optional<std::string> next_request() {
  std::string request;
  while (!unframe(request)) {
    char bytes[16384];
    DWORD count = 0;
    if (!ReadFile(pipe_named(kRequestVariable), bytes, sizeof bytes, &count, nullptr))
      return std::nullopt;
    request.append(bytes, count);
  }
  return request;
}

bool answer_parent(std::string_view bytes) { return write_all(pipe_named(kAnswerVariable), bytes); }

bool is_parent_listening() { return answer_parent(""); }

// The child has no console, and so gets no Ctrl-C.
void work_undisturbed() { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX); }

void end_now(int status) {
  TerminateProcess(GetCurrentProcess(), status);
  std::abort();
}

}  // namespace ocl::os
