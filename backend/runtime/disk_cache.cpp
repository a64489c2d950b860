#include "runtime/disk_cache.h"

#include <c10/util/Exception.h>
#include <c10/util/hash.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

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

fs::path entry_path(const std::string& key) {
  return cache_directory() / (c10::sha1(key).str() + ".bin");
}

}  // namespace

bool write_atomically(const fs::path& path, const std::string& bytes) {
  std::error_code error;
  if (fs::create_directories(path.parent_path(), error)) {
    fs::permissions(path.parent_path(), fs::perms::owner_all, error);
  }
  std::string temporary = path.string() + ".XXXXXX";
  int file = mkstemp(temporary.data());
  if (file < 0) return false;
  bool whole = write(file, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
  whole &= close(file) == 0;
  if (whole) fs::rename(temporary, path, error);
  if (whole && !error) return true;
  fs::remove(temporary, error);
  return false;
}

fs::path cache_directory() {
  if (std::string chosen = setting("TORCH_OCL_CACHE_DIR"); !chosen.empty()) return chosen;
  if (fs::path base = setting("XDG_CACHE_HOME"); !base.empty()) return base / "torch_ocl";
  if (fs::path home = setting("HOME"); !home.empty()) return home / ".cache" / "torch_ocl";
  return {};
}

std::optional<std::string> load_binary(const std::string& key) {
  if (cache_directory().empty()) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(entry_path(key), std::ios::binary).rdbuf();
  std::string entry = std::move(contents).str();
  size_t end = entry.find('\n', kFormat.size());
  if (end == entry.npos) return std::nullopt;
  std::string binary = entry.substr(end + 1);
  if (!entry.starts_with(header(binary))) return std::nullopt;
  return binary;
}

void store_binary(const std::string& key, const std::string& binary) {
  if (cache_directory().empty() || !write_atomically(entry_path(key), header(binary) + binary)) {
    TORCH_WARN_ONCE("torch-ocl cannot write to its kernel cache ", cache_directory(),
                    ", so every run compiles its kernels again. Set TORCH_OCL_CACHE_DIR to a "
                    "folder that you can write to.");
  }
}

}  // namespace ocl
