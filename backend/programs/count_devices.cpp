// The child of runtime/probe.cpp.
#include "runtime/device.h"
#include "runtime/os.h"

int main() {
  auto answer = [](const ocl::DeviceCounts& counts) {
    return ocl::os::answer_parent({reinterpret_cast<const char*>(&counts), sizeof counts});
  };
  bool whole = answer({}) && answer(ocl::count_devices_here()) &&
               ocl::os::answer_parent(ocl::is_no_device_news() ? ocl::why_no_device() : "");
  ocl::os::end_now(!whole);
}
