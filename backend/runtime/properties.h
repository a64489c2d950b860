// What a device can do, as its driver reports it.
#pragma once

#include <optional>

#include "runtime/opencl.h"
#include "runtime/quirks.h"

namespace ocl {

// The loop shape that kernels take; see docs/architecture.md.
enum class Schedule { cpu, gpu };

struct PciAddress {
  std::optional<cl_uint> domain;
  cl_uint bus, device, function;

  bool may_be(const PciAddress& other) const;
  std::string text() const;  // as in 0000:03:00.0
};

struct Properties : Quirks {
  std::string name, vendor, platform, version, driver_version, extensions;
  std::string type;  // "gpu", "accelerator" or "cpu"
  std::optional<PciAddress> address;
  size_t total_memory = 0, local_memory_size = 0;
  // The driver's cap on one buffer, and the cap once it is lifted, where that can be done.
  size_t usual_buffer_size = 0, max_buffer_size = 0;
  size_t compute_units = 0, max_work_group_size = 0, max_parameter_size = 0;
  // The parts that each hold a few work-groups, which is what a launch has to fill. They are the
  // compute units, except on Intel's GPUs, where that name means an eighth of one.
  size_t cores = 0;
  size_t warp_size = 1, cache_size = 0, megahertz = 0;  // which only users' scripts read
  int float_lanes = 1;                                  // in one of a CPU's vector registers
  size_t least_subgroup = 0;                            // where Intel's extension tells it
  cl_uint compute_capability = 0;                       // the major one, where NVIDIA's does
  bool shares_host_memory = false;
  // What the driver offers. For the last two, see passes() in trust.h.
  bool has_fp16 = false, has_fp64 = false, has_subgroups = false;
  bool may_use_matrix_units = false;  // unless the user has turned them off
  bool has_rounded_divide = false, has_command_buffers = false;
  bool has_denormals = false;  // in float32
  std::string language;        // the -cl-std of kernels that use sub-groups
  Schedule schedule = Schedule::gpu;

  bool has_extension(const std::string& extension) const;
};

Properties describe(cl_platform_id platform, cl_device_id id);

// Zero if the driver refuses the query.
template <class Value>
Value device_info(cl_device_id id, cl_device_info query) {
  Value value{};
  api().clGetDeviceInfo(id, query, sizeof value, &value, nullptr);
  return value;
}

}  // namespace ocl
