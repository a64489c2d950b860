// A child process that does what its first argument says.
#include "runtime/os_windows.h"

using namespace ocl;

int wmain(int count, wchar_t** arguments) {
  os::work_undisturbed();
  std::wstring task = arguments[1];
  std::puts("not part of the answer");
  for (int i = 2; i < count; ++i) os::answer_parent(os::text_of(arguments[i]) + "|");
  if (task == L"crash") RaiseException(EXCEPTION_ACCESS_VIOLATION, 0, 0, nullptr);
  if (task == L"fatal") std::exit(1);  // as LLVM does
  if (task == L"exit") {
    HMODULE library = LoadLibraryW(L"calls.dll");
    reinterpret_cast<void (*)()>(os::find_symbol(library, "drain_at_exit"))();
  }
  if (task == L"listen") {
    os::answer_parent(os::is_parent_listening() ? "heard" : "alone");
    os::end_now(0);
  }
  if (task == L"orphan") {
    while (os::is_parent_listening()) Sleep(10);
    os::write_atomically(arguments[2], "noticed");
  }
  if (task == L"hang") Sleep(INFINITE);
  if (task == L"long") os::answer_parent(std::string(300000, 'x'));
  if (task == L"torch") os::answer_parent(LoadLibraryW(L"c10.dll") ? "found" : "missing");
  if (task == L"count") {
    std::string problem;
    using Count = int (*)(unsigned, void*, unsigned*);
    auto list =
        reinterpret_cast<Count>(os::find_symbol(os::open_loader("", problem), "clGetPlatformIDs"));
    unsigned platforms = 0;
    list(0, nullptr, &platforms);
    os::answer_parent(std::to_string(platforms));
  }
  return 0;
}
