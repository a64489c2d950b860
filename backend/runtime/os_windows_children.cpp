// Child processes.
#include <algorithm>
#include <cwchar>

#include "runtime/os_windows.h"

namespace ocl::os {
namespace {

namespace fs = std::filesystem;

constexpr char kAnswerVariable[] = "_OCL_ANSWER_PIPE";  // the number of the child's handle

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
std::wstring child_environment(HANDLE answer) {
  std::wstring path = folder_of(nullptr).wstring() + L";" + wide(variable("PATH"));
  if (HMODULE torch = GetModuleHandleW(L"c10.dll")) path = folder_of(torch).wstring() + L";" + path;
  std::wstring block = wide(kAnswerVariable) + L"=" +
                       std::to_wstring(reinterpret_cast<uintptr_t>(answer)) + L'\0' + L"PATH=" +
                       path + L'\0';
  for (const std::string& entry : environment()) {
    if (_strnicmp(entry.c_str(), "PATH=", 5) && !entry.starts_with(kAnswerVariable))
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

// Returns an error's number, or zero. The child inherits only its pipe, and is left suspended.
DWORD spawn(PROCESS_INFORMATION& child, const fs::path& program,
            const std::vector<std::string>& arguments, HANDLE answer) {
  std::wstring command = quoted(program.wstring()), variables = child_environment(answer);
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
      SetHandleInformation(answer, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
      UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                &answer, sizeof answer, nullptr, nullptr) &&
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
bool listen(HANDLE child, HANDLE pipe, std::optional<std::chrono::seconds> patience,
            std::string& answer) {
  constexpr std::chrono::milliseconds kPause{15};
  bool ended = false;
  for (int pauses = 0; !patience || pauses * kPause < *patience; ++pauses) {
    for (DWORD count; PeekNamedPipe(pipe, nullptr, 0, nullptr, &count, nullptr) && count;) {
      char bytes[1024];
      if (!ReadFile(pipe, bytes, std::min<DWORD>(count, sizeof bytes), &count, nullptr)) break;
      answer.append(bytes, count);
      pauses = 0;
    }
    if (ended) return true;
    ended = WaitForSingleObject(child, kPause.count()) != WAIT_TIMEOUT;
    if (ended) pauses = 0;
  }
  return false;
}

struct Running {
  Owned process, job, pipe;
};

ChildResult collect(const Running& child, std::optional<std::chrono::seconds> patience) {
  ChildResult result;
  result.timed_out = !listen(child.process.get(), child.pipe.get(), patience, result.answer);
  if (result.timed_out) TerminateProcess(child.process.get(), 1);
  // The Task Manager and LLVM's fatal errors both give the status 1. Taking a crash for a kill
  // would let the parent crash too.
  result.ended_itself = !result.timed_out;
  return result;
}

HANDLE answer_pipe() {
  return reinterpret_cast<HANDLE>(std::strtoull(variable(kAnswerVariable).c_str(), nullptr, 10));
}

}  // namespace

Child start_child(const std::string& name, std::vector<std::string> arguments) {
  fs::path program = own_folder() / path_of(name + ".exe");
  auto refused = [&](DWORD error) {
    return [problem = text_of(program) + ": " + describe_error(error)](auto) {
      return ChildResult{.problem = problem};
    };
  };
  HANDLE ends[2];
  if (!CreatePipe(&ends[0], &ends[1], nullptr, 1 << 16)) return refused(GetLastError());
  Owned reading(ends[0]), writing(ends[1]);
  PROCESS_INFORMATION child{};
  if (DWORD error = spawn(child, program, arguments, writing.get())) return refused(error);
  auto running = std::make_shared<Running>(
      Running{Owned(child.hProcess), job_for(child.hProcess), std::move(reading)});
  ResumeThread(Owned(child.hThread).get());
  return [running](auto patience) { return collect(*running, patience); };
}

bool answer_parent(std::string_view bytes) {
  DWORD count = 0;
  return WriteFile(answer_pipe(), bytes.data(), static_cast<DWORD>(bytes.size()), &count,
                   nullptr) &&
         count == bytes.size();
}

bool is_parent_listening() { return answer_parent(""); }

// The child has no console, and so gets no Ctrl-C.
void work_undisturbed() { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX); }

void end_now(int status) {
  TerminateProcess(GetCurrentProcess(), status);
  std::abort();
}

}  // namespace ocl::os
