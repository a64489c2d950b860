#include "runtime/disk_cache.h"

#include <c10/util/Exception.h>
#include <c10/util/hash.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "runtime/os.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

namespace fs = std::filesystem;

// An entry is this line, the SHA-1 of the binary and a newline, then the binary. Drivers crash on
// a damaged binary, hence the checksum.
constexpr std::string_view kFormat = "torch-ocl program 1\n";

std::string header(const std::string& binary) {
  return c10::str(kFormat, c10::sha1(binary).str(), "\n");
}

fs::path cache_of(const char* program, const char* variable) {
  fs::path chosen = os::path_of(setting_path(variable));
  if (!chosen.empty()) return chosen;
  fs::path base = os::path_of(setting_path("XDG_CACHE_HOME"));
  if (base.empty()) base = os::folder_of_caches();
  return base.empty() ? base : base / program;
}

fs::path entry_path(const std::string& key) {
  return cache_directory() / (c10::sha1(key).str() + ".bin");
}

// Ours are named by a SHA-1, and a writer that was killed leaves a longer name. The user may have
// chosen a folder that holds other files too.
bool is_entry(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == 40 && name.substr(40).starts_with(".bin");
}

// Returns the size of what is left.
uintmax_t evict(uintmax_t limit) {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  uintmax_t total = 0;
  std::error_code error, gone;
  for (fs::directory_iterator next(cache_directory(), error), end; !error && next != end;
       next.increment(error)) {
    if (!is_entry(os::text_of(next->path().filename()))) continue;
    uintmax_t size = next->file_size(gone);
    if (gone) continue;
    entries.emplace_back(next->last_write_time(gone), size, next->path());
    total += size;
  }
  if (total <= limit) return total;
  std::ranges::sort(entries);
  for (const auto& [time, size, path] : entries) {
    if (total <= limit / 4 * 3) break;  // so that the next program does not start this again
    fs::remove(path, gone);
    total -= size;
  }
  return total;
}

// Other processes add to the folder too, so it is measured again after each sixteenth of the limit.
void keep_within_limit(size_t added) {
  static std::mutex mutex;
  static intmax_t room = 0;
  std::lock_guard lock(mutex);
  if ((room -= added) >= 0) return;
  uintmax_t limit = cache_limit();
  room = std::min(limit - evict(limit), limit / 16);
}

}  // namespace

uintmax_t cache_limit() {
  uint32_t mebibytes =
      setting_number("TORCH_OCL_CACHE_SIZE", 1024, "whole numbers of MiB, such as 1024");
  return uintmax_t{mebibytes} << 20;
}

fs::path cache_directory() { return cache_of("torch_ocl", "TORCH_OCL_CACHE_DIR"); }

std::string lack_of_room(bool is_pocl) {
  constexpr size_t kTrialBytes = 4 << 20;
  const char* variable = is_pocl ? "POCL_CACHE_DIR" : "TMPDIR";
  std::error_code error;
  fs::path folder = is_pocl ? cache_of("pocl", variable) : fs::temp_directory_path(error);
  fs::path trial = folder / "torch-ocl-room";
  if (folder.empty() || os::write_atomically(trial, std::string(kTrialBytes, ' '))) {
    fs::remove(trial, error);
    return {};
  }
  return c10::str("the disk is full or read-only at \"", os::text_of(folder),
                  "\", where the driver keeps its files. Make room, or set ", variable,
                  " to another folder.");
}

std::optional<std::string> load_binary(const std::string& key) {
  if (cache_directory().empty()) return std::nullopt;
  // A program runs with the user's rights.
  std::string entry = os::read_if_trusted(entry_path(key));
  size_t end = entry.find('\n', kFormat.size());
  if (end == entry.npos) return std::nullopt;
  std::string binary = entry.substr(end + 1);
  if (!entry.starts_with(header(binary))) return std::nullopt;
  return binary;
}

std::shared_ptr<void> claim_entry(const std::string& key) {
  if (cache_directory().empty()) return nullptr;
  fs::path path = entry_path(key) += ".lock";
  // Whoever comes after the removal finds the entry itself.
  return {nullptr, [path, lock = os::lock_file(path)](void*) {
            std::error_code ignored;
            fs::remove(path, ignored);
          }};
}

void store_binary(const std::string& key, const std::string& binary) {
  if (cache_directory().empty() ||
      !os::write_atomically(entry_path(key), header(binary) + binary)) {
    TORCH_WARN_ONCE("torch-ocl cannot write to its kernel cache \"", os::text_of(cache_directory()),
                    "\", so every run compiles its kernels again. Set TORCH_OCL_CACHE_DIR to a "
                    "folder that you can write to, on a disk that is not full.");
  }
  keep_within_limit(binary.size() + header("").size());
}

}  // namespace ocl
