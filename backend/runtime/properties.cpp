#include "runtime/properties.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "runtime/settings.h"

namespace ocl {
namespace {

// An optional feature of OpenCL C 3.0. The 1.2 headers name neither the query nor its answer.
bool has_feature(cl_device_id id, std::string_view name) {
  constexpr cl_device_info kFeatures = 0x106F;
  struct Feature {
    cl_uint version;
    char name[64];
  };
  size_t size = 0;
  if (api().clGetDeviceInfo(id, kFeatures, 0, nullptr, &size) != CL_SUCCESS) return false;
  std::vector<Feature> features(size / sizeof(Feature));
  api().clGetDeviceInfo(id, kFeatures, features.size() * sizeof(Feature), features.data(), nullptr);
  return std::ranges::any_of(features, [&](const Feature& each) { return each.name == name; });
}

std::optional<PciAddress> address_of(cl_device_id id, const Properties& p) {
  // Queries of extensions, which older headers lack.
  constexpr cl_device_info kPciBusInfo = 0x410F, kTopologyAmd = 0x4037;
  constexpr cl_device_info kBusNvidia = 0x4008, kSlotNvidia = 0x4009;
  PciAddress address{};
  if (p.has_extension("cl_khr_pci_bus_info")) {
    auto place = device_info<std::array<cl_uint, 4>>(id, kPciBusInfo);
    address = {place[0], place[1], place[2], place[3]};
  } else if (p.has_extension("cl_amd_device_attribute_query")) {
    auto topology = device_info<std::array<cl_uchar, 24>>(id, kTopologyAmd);
    address = {std::nullopt, topology[21], topology[22], topology[23]};
  } else if (p.has_extension("cl_nv_device_attribute_query")) {
    auto slot = device_info<cl_uint>(id, kSlotNvidia);
    address = {std::nullopt, device_info<cl_uint>(id, kBusNvidia), slot >> 3, slot & 7};
  }
  if (address.bus || address.device || address.function) return address;
  return std::nullopt;  // the host bridge's, so no answer
}

}  // namespace

bool PciAddress::may_be(const PciAddress& other) const {
  return bus == other.bus && device == other.device && function == other.function &&
         (!domain || !other.domain || domain == other.domain);
}

std::string PciAddress::text() const {
  char letters[40];
  std::snprintf(letters, sizeof letters, "%04x:%02x:%02x.%x", domain.value_or(0), bus, device,
                function);
  return letters;
}

bool Properties::has_extension(const std::string& extension) const {
  return (" " + extensions + " ").find(" " + extension + " ") != std::string::npos;
}

Properties describe(cl_platform_id platform, cl_device_id id) {
  constexpr cl_device_info kSubGroupSizesIntel = 0x4108, kComputeCapabilityNvidia = 0x4000;
  Properties p;
  auto text = [&](cl_device_info query) {
    return trimmed(text_info(api().clGetDeviceInfo, id, query));
  };
  auto disabled = setting_choices("TORCH_OCL_DISABLE", {"fp16", "fp64", "subgroups", "matrix"});
  auto allows = [&](const std::string& feature) {
    return std::ranges::find(disabled, feature) == disabled.end();
  };
  auto offers = [&](const std::string& feature, const std::string& prefix = "cl_khr_") {
    return p.has_extension(prefix + feature) && allows(feature);
  };
  p.name = text(CL_DEVICE_NAME);
  p.vendor = text(CL_DEVICE_VENDOR);
  p.platform = trimmed(text_info(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME));
  p.version = text(CL_DEVICE_VERSION);
  p.driver_version = text(CL_DRIVER_VERSION);
  p.extensions = text(CL_DEVICE_EXTENSIONS);
  auto type = device_info<cl_device_type>(id, CL_DEVICE_TYPE);
  p.type = type & CL_DEVICE_TYPE_GPU ? "gpu" : type & CL_DEVICE_TYPE_CPU ? "cpu" : "accelerator";
  p.runs_on_cpu = p.type == "cpu";
  p.address = address_of(id, p);
  p.shares_host_memory = device_info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
  p.total_memory = device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  p.max_buffer_size = p.usual_buffer_size = device_info<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  p.local_memory_size = device_info<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  p.compute_units = std::max<cl_uint>(1, device_info<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS));
  p.cores = p.compute_units;
  for (size_t size : device_info<std::array<size_t, 8>>(id, kSubGroupSizesIntel)) {
    if (size && (!p.least_subgroup || size < p.least_subgroup)) p.least_subgroup = size;
  }
  p.compute_capability = device_info<cl_uint>(id, kComputeCapabilityNvidia);
  // AMD's wavefront, NVIDIA's warp, and OpenCL 3's preferred multiple of work-items.
  p.warp_size =
      std::max<size_t>({device_info<cl_uint>(id, 0x4043), device_info<cl_uint>(id, 0x4003)});
  if (!p.warp_size) p.warp_size = std::max<size_t>(1, device_info<size_t>(id, 0x1067));
  p.cache_size = device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
  p.megahertz = device_info<cl_uint>(id, CL_DEVICE_MAX_CLOCK_FREQUENCY);
  p.float_lanes = device_info<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  p.max_work_group_size =
      std::min(device_info<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
               device_info<std::array<size_t, 8>>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]);
  p.max_parameter_size = device_info<size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE);
  p.has_fp16 = offers("fp16");
  p.has_fp64 = offers("fp64");
  p.may_use_matrix_units = allows("matrix");
  p.has_command_buffers = offers("command_buffer");
  auto floats = device_info<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG);
  p.has_rounded_divide = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  p.has_denormals = floats & CL_FP_DENORM;
  // Intel's sub-groups extend OpenCL C 1.2; the Khronos ones need a later language.
  p.language = "CL1.2";
  p.has_subgroups = offers("subgroups", "cl_intel_");
  // Mesa has the feature and not the extension, which also promises independent progress.
  if (!p.has_subgroups && allows("subgroups") &&
      (offers("subgroups") || has_feature(id, "__opencl_c_subgroups"))) {
    if (p.version.starts_with("OpenCL 3")) {
      p.language = "CL3.0";
    } else if (text(CL_DEVICE_OPENCL_C_VERSION).starts_with("OpenCL C 2")) {
      p.language = "CL2.0";
    }
    p.has_subgroups = p.language != "CL1.2";
  }
  std::string schedule = setting_choice("TORCH_OCL_SCHEDULE", {"auto", "cpu", "gpu"});
  p.schedule = (schedule == "auto" ? p.type : schedule) == "cpu" ? Schedule::cpu : Schedule::gpu;
  apply_quirks(p);
  return p;
}

}  // namespace ocl
