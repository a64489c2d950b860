#include "runtime/tuning.h"

#include <c10/util/Exception.h>
#include <c10/util/hash.h>

#include <algorithm>
#include <fstream>

#include "runtime/disk_cache.h"
#include "runtime/os.h"
#include "runtime/settings.h"
#include "runtime/trust.h"

namespace ocl {
namespace {

// A file is this line, then `key: option` lines. A line that starts with # is a comment.
constexpr std::string_view kTuningFormat = "torch-ocl tuning 1";

std::mutex mutex;
std::map<int, Tuning> by_device;
std::optional<std::map<std::string, std::vector<std::string>>> asked;

Tuning read(const std::filesystem::path& path) {
  Tuning tuning;
  std::ifstream file(path);
  std::string line;
  if (!file) return tuning;
  std::getline(file, line);
  // An editor may put bytes that it does not show before the first word.
  if (!trimmed(line).ends_with(kTuningFormat)) {
    TORCH_WARN("torch-ocl ignores \"", os::text_of(path), "\", which does not start with '",
               kTuningFormat, "'. Run `python -m torch_ocl tune` to replace it.");
    return tuning;
  }
  while (std::getline(file, line)) {
    size_t colon = line.find(':');
    if (line.starts_with('#') || colon == line.npos) continue;
    tuning[trimmed(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }
  return tuning;
}

Tuning& tuning_of(const Device& device) {
  auto [entry, is_new] = by_device.try_emplace(device.index);
  if (is_new && !cache_directory().empty()) entry->second = read(tuning_path(device));
  return entry->second;
}

// Without the driver's version, since an update rarely changes what is fastest.
std::string identity(const Device& device) {
  const Properties& p = device.properties;
  return c10::str(p.name, ", ", p.platform, ", ", p.compute_units, " compute units, ",
                  p.schedule == Schedule::cpu ? "cpu" : "gpu", " schedule");
}

}  // namespace

size_t choose(const Device& device, const std::string& key, const std::vector<std::string>& options,
              size_t usual) {
  std::lock_guard lock(mutex);
  if (asked) {
    std::vector<std::string>& recorded = (*asked)[key] = options;
    std::swap(recorded[0], recorded[usual]);
  }
  const Tuning& tuning = tuning_of(device);
  auto tuned = tuning.find(key);
  auto option = tuned == tuning.end() ? options.end() : std::ranges::find(options, tuned->second);
  return option == options.end() ? usual : option - options.begin();
}

bool is_choosing_by_hand() {
  std::lock_guard lock(mutex);
  return asked || *UnderTest::name();
}

std::atomic<bool>& free_tuning() {
  static std::atomic<bool> is_free = false;
  return is_free;
}

std::string size_class(int64_t size, std::initializer_list<int64_t> bounds) {
  auto bound = std::ranges::lower_bound(bounds, size);
  return bound == bounds.end() ? ">" + std::to_string(bound[-1]) : "<=" + std::to_string(*bound);
}

std::string size_name(std::initializer_list<int64_t> sizes) {
  std::string name;
  for (int64_t size : sizes) name.append(name.empty() ? "" : "x").append(std::to_string(size));
  return name;
}

std::filesystem::path tuning_path(const Device& device) {
  return cache_directory() / ("tuning-" + c10::sha1(identity(device)).str().substr(0, 12) + ".txt");
}

Tuning current_tuning(const Device& device) {
  std::lock_guard lock(mutex);
  return tuning_of(device);
}

void set_tuning(const Device& device, Tuning tuning) {
  std::lock_guard lock(mutex);
  by_device[device.index] = std::move(tuning);
}

void save_tuning(const Device& device) {
  std::string text = c10::str(kTuningFormat, "\n# ", identity(device), "\n");
  for (const auto& [key, option] : current_tuning(device)) text += key + ": " + option + "\n";
  TORCH_CHECK(!cache_directory().empty() && os::write_atomically(tuning_path(device), text),
              "Cannot write \"", os::text_of(tuning_path(device)),
              "\". Set TORCH_OCL_CACHE_DIR to a folder that you can write to.");
}

std::map<std::string, std::vector<std::string>> take_choices() {
  std::lock_guard lock(mutex);
  auto taken = std::move(asked);
  asked.emplace();
  return taken.value_or(*asked);
}

void stop_taking_choices() {
  std::lock_guard lock(mutex);
  asked.reset();
}

}  // namespace ocl
