// A child process that does what its first argument says.
#include "runtime/os_windows.h"

using namespace ocl;

int wmain(int count, wchar_t** arguments) {
  os::end_quietly_with_parent();
  std::wstring task = arguments[1];
  std::puts("not part of the answer");
  for (int i = 2; i < count; ++i) os::answer_parent(os::text_of(arguments[i]) + "|");
  if (task == L"crash") RaiseException(EXCEPTION_ACCESS_VIOLATION, 0, 0, nullptr);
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
