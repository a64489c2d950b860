// Asks a child process for the number of devices.
#include <c10/util/Exception.h>
#include <c10/util/hash.h>

#include <map>
#include <mutex>

#include "runtime/device.h"
#include "runtime/disk_cache.h"
#include "runtime/os.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

// The child writes zeros as it starts, then the counts, then why there is no device if that is
// news.
std::optional<DeviceCounts> ask_child() {
  std::string answer = os::start_child("count_devices")(/*patience=*/std::nullopt).answer;
  DeviceCounts counts{};
  if (answer.size() < sizeof counts) return std::nullopt;
  if (answer.size() < 2 * sizeof counts) return counts;
  answer.copy(reinterpret_cast<char*>(&counts), sizeof counts, sizeof counts);
  // A script that asks is_available() would go on to train on the CPU, and never show this.
  if (std::string problem = answer.substr(2 * sizeof counts); !problem.empty()) {
    TORCH_WARN("torch-ocl offers no device. ", problem);
  }
  return counts;
}

// Any variable may be a driver's setting, so the answer stands only for the same environment.
// Having no device is not remembered, so that a driver works as soon as it is mended.
std::optional<DeviceCounts> recall_or_ask() {
  std::string key = "counted and listed devices " + os::drivers_state();
  std::string settings = c10::sha1(c10::Join("\n", os::environment())).str();
  if (auto known = load_binary(key); known && known->size() > 2 && known->substr(2) == settings)
    return DeviceCounts{(*known)[0], (*known)[1]};
  std::optional<DeviceCounts> counts = ask_child();
  if (counts && counts->listed > 0)
    store_binary(key, c10::str(char(counts->counted), char(counts->listed), settings));
  return counts;
}

}  // namespace

std::optional<DeviceCounts> count_devices_in_child() noexcept {
  // A script may set that variable, or enable the shim, after something has counted.
  static auto& known = *new std::map<std::optional<std::string>, std::optional<DeviceCounts>>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  auto [place, is_new] = known.try_emplace(visible_devices());
  if (is_new) place->second = recall_or_ask();
  return place->second;
}

}  // namespace ocl
