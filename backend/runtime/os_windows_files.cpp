// Files that only their user can write.
#include "runtime/os_windows.h"
// These need windows.h first.
#include <aclapi.h>
#include <sddl.h>

#include <atomic>

namespace ocl::os {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr ACCESS_MASK kChanges =
    FILE_WRITE_DATA | FILE_APPEND_DATA | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;

std::wstring id_of(PSID account) {
  wchar_t* text = nullptr;
  if (!ConvertSidToStringSidW(account, &text)) return {};
  Allocated memory(text);
  return text;
}

bool is_trusted_account(PSID account) {
  return id_of(account) == user_id() || IsWellKnownSid(account, WinLocalSystemSid) ||
         IsWellKnownSid(account, WinBuiltinAdministratorsSid) ||
         IsWellKnownSid(account, WinCreatorOwnerRightsSid);
}

bool is_trusted(HANDLE file) {
  PSID owner;
  ACL* rights;
  PSECURITY_DESCRIPTOR descriptor;
  if (GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                      &owner, nullptr, &rights, nullptr, &descriptor))
    return false;
  Allocated memory(descriptor);
  if (!owner || !rights || !is_trusted_account(owner)) return false;  // no list allows everything
  void* entry;
  for (DWORD index = 0; GetAce(rights, index, &entry); ++index) {
    auto& grant = *static_cast<ACCESS_ALLOWED_ACE*>(entry);
    if (grant.Header.AceType == ACCESS_ALLOWED_ACE_TYPE && grant.Mask & kChanges &&
        !is_trusted_account(&grant.SidStart))
      return false;
  }
  return true;
}

// Null on failure. The file inherits no rights from its folder.
Owned create_private(const fs::path& path) {
  std::wstring rights = L"D:P(A;;FA;;;" + user_id() + L")(A;;FA;;;SY)";
  SECURITY_ATTRIBUTES attributes{sizeof attributes};
  if (!ConvertStringSecurityDescriptorToSecurityDescriptorW(
          rights.c_str(), SDDL_REVISION_1, &attributes.lpSecurityDescriptor, nullptr))
    return nullptr;
  Allocated memory(attributes.lpSecurityDescriptor);
  return own(CreateFileW(path.c_str(), GENERIC_WRITE, 0, &attributes, CREATE_NEW,
                         FILE_ATTRIBUTE_NORMAL, nullptr));
}

// Windows does not replace a file that is open, as in another process or a virus scanner.
bool replace(const fs::path& path, const fs::path& with) {
  for (DWORD pause = 1; !MoveFileExW(with.c_str(), path.c_str(), MOVEFILE_REPLACE_EXISTING);
       pause *= 2) {
    DWORD error = GetLastError();
    if (pause > 256 || (error != ERROR_ACCESS_DENIED && error != ERROR_SHARING_VIOLATION))
      return false;
    Sleep(pause);
  }
  return true;
}

}  // namespace

std::wstring user_id() {
  HANDLE token;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return {};
  Owned owned(token);
  alignas(TOKEN_USER) char user[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
  if (DWORD size; !GetTokenInformation(token, TokenUser, user, sizeof user, &size)) return {};
  return id_of(reinterpret_cast<TOKEN_USER*>(user)->User.Sid);
}

std::string read_if_trusted(const fs::path& path) {
  auto open = [&](DWORD access) {
    return own(CreateFileW(path.c_str(), access, kShared, nullptr, OPEN_EXISTING, 0, nullptr));
  };
  Owned file = open(GENERIC_READ);
  if (!file || GetFileType(file.get()) != FILE_TYPE_DISK || !is_trusted(file.get())) return {};
  LARGE_INTEGER size;
  if (!GetFileSizeEx(file.get(), &size) || size.HighPart) return {};
  std::string bytes(size.LowPart, 0);
  DWORD count = 0;
  ReadFile(file.get(), bytes.data(), size.LowPart, &count, nullptr);
  bytes.resize(count);
  FILETIME now;
  GetSystemTimeAsFileTime(&now);
  if (Owned times = open(FILE_WRITE_ATTRIBUTES)) SetFileTime(times.get(), nullptr, nullptr, &now);
  return bytes;
}

bool write_atomically(const fs::path& path, const std::string& bytes) {
  static std::atomic<uint64_t> serial = GetTickCount64();
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  fs::path temporary = path;
  temporary += "." + std::to_string(GetCurrentProcessId()) + "-" + std::to_string(++serial);
  Owned file = create_private(temporary);
  if (!file) return false;
  DWORD count = 0;
  WriteFile(file.get(), bytes.data(), static_cast<DWORD>(bytes.size()), &count, nullptr);
  file.reset();
  if (count == bytes.size() && replace(path, temporary)) return true;
  fs::remove(temporary, ignored);
  return false;
}

std::shared_ptr<void> lock_file(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  Owned file =
      own(CreateFileW(path.c_str(), GENERIC_WRITE, kShared, nullptr, OPEN_ALWAYS, 0, nullptr));
  OVERLAPPED first_byte{};
  if (file) LockFileEx(file.get(), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &first_byte);
  return file;
}

}  // namespace ocl::os
