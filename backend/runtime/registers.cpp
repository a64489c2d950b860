#include "runtime/registers.h"

#include <map>

namespace ocl {

Registers registers_of(const Device& device) {
  if (device.properties.type != "gpu" || !device.properties.vendor.starts_with("Intel"))
    return Registers::many;
  thread_local std::map<int, Registers> known;
  auto [entry, is_new] = known.try_emplace(device.index);
  if (is_new) {
    // The larger register file came with the matrix instructions.
    std::string extensions = text_info(api().clGetDeviceInfo, device.id, CL_DEVICE_EXTENSIONS);
    bool recent =
        extensions.find("cl_intel_subgroup_matrix_multiply_accumulate") != extensions.npos;
    entry->second = recent ? Registers::on_request : Registers::few;
  }
  return entry->second;
}

}  // namespace ocl
