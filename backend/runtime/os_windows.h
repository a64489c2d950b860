// What the files of the Windows side share.
#pragma once

#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "runtime/os.h"

namespace ocl::os {

inline std::wstring wide(std::string_view text) { return path_of(text).wstring(); }

struct Close {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Owned = std::unique_ptr<void, Close>;

// Null for either of the values by which Windows reports a failure.
inline Owned own(HANDLE handle) { return Owned(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

struct Free {
  void operator()(void* memory) const { LocalFree(memory); }
};
using Allocated = std::unique_ptr<void, Free>;

// In the user's language.
std::string describe_error(DWORD error);

// This process's user, as in S-1-5-21-1-2-3-1000.
std::wstring user_id();

}  // namespace ocl::os
