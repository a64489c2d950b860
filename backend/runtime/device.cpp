#include "runtime/device.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <bit>
#include <deque>

#include "runtime/advice.h"
#include "runtime/discovery.h"
#include "runtime/disk_cache.h"
#include "runtime/os.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

constexpr size_t kLargestGroup = 256;

std::atomic<bool> listed = false;

struct Inventory {
  std::deque<Device> devices;
  Listing listing;
  std::string problem;
  bool is_news = false;  // whether the problem is more than that there is nothing to run on

  Inventory() {
    try {
      cache_limit();  // refuses a mistyped value here, where an error can be raised
      listing = discover();
      for (auto& [id, properties] : listing.devices) {
        devices.emplace_back(devices.size(), id, properties);
      }
    } catch (const c10::ValueError& error) {
      problem = error.what_without_backtrace(), is_news = true;
    } catch (const c10::Error& error) {
      problem = error.what_without_backtrace();
      is_news = !advice_for_missing_gpus({}).empty() || !setting("TORCH_OCL_LOADER").empty();
    }
    listed = true;
  }
};

// Never destroyed: drivers may be gone by the time static destructors run.
Inventory& inventory() {
  static auto* all = new Inventory;
  return *all;
}

// A device that the user has named is no surprise.
void warn_of_missing_gpu(const Device& device) {
  const Inventory& all = inventory();
  std::string missing = all.listing.what_is_missing();
  if (all.devices[0].properties.type != "cpu" || missing.empty() ||
      !setting("TORCH_OCL_DEVICES").empty()) {
    return;
  }
  TORCH_WARN_ONCE(device.label, " is the CPU, and not your GPU. ", missing,
                  " TORCH_OCL_DEVICES=cpu chooses the CPU without this warning.");
}

}  // namespace

Device::Device(int index, cl_device_id id, Properties described)
    : index(index),
      id(id),
      properties(std::move(described)),
      label(c10::str("ocl:", index, " (", properties.name, ")")),
      group_size(std::bit_floor(std::min(properties.max_work_group_size, kLargestGroup))) {}

cl_context Device::context() {
  std::lock_guard lock(mutex_);
  if (!context_) {
    warn_of_missing_gpu(*this);
    auto kept = os::keep_signal_handlers();  // CPU drivers replace them as they start
    cl_context_properties owner[] = {CL_CONTEXT_PLATFORM,
                                     reinterpret_cast<cl_context_properties>(platform()), 0};
    context_.reset(OCL_CREATE(label, clCreateContext, owner, 1, &id, nullptr, nullptr));
  }
  return context_.get();
}

void Device::check_room_to_compile() const {
  std::string lack = lack_of_room(properties.has_pocl_cache);
  TORCH_CHECK(lack.empty(), "The driver of ", label, " cannot compile, as ", lack);
}

cl_command_queue Device::spare_queue() {
  cl_context owner = context();
  std::lock_guard lock(mutex_);
  if (!spare_queue_) spare_queue_.reset(OCL_CREATE(label, clCreateCommandQueue, owner, id, 0));
  return spare_queue_.get();
}

cl_platform_id Device::platform() const {
  return device_info<cl_platform_id>(id, CL_DEVICE_PLATFORM);
}

DeviceCounts device_counts() noexcept {
  if (!started()) {
    if (std::optional<DeviceCounts> counts = count_devices_in_child()) return *counts;
  }
  return count_devices_here();
}

DeviceCounts count_devices_here() noexcept {
  return {static_cast<int>(inventory().listing.counted),
          static_cast<int>(inventory().devices.size())};
}

Device& device(int index) {
  Inventory& all = inventory();
  int count = all.devices.size();
  TORCH_CHECK(count > 0, all.problem);
  TORCH_CHECK(index >= 0 && index < count, "ocl:", index, " does not exist: there ",
              count == 1 ? "is 1 OpenCL device, ocl:0"
                         : c10::str("are ", count, " OpenCL devices, ocl:0 to ocl:", count - 1),
              ". `python -m torch_ocl info` lists them.");
  return all.devices[index];
}

std::string why_no_device() { return inventory().problem; }

bool is_no_device_news() { return inventory().is_news; }

const std::vector<std::string>& devices_passed_over() { return inventory().listing.passed_over; }

const std::vector<std::string>& gpus_not_listed() { return inventory().listing.advice; }

bool started() { return listed; }

}  // namespace ocl
