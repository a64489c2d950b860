#include "runtime/properties.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "runtime/os.h"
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

Driver driver_of(const Properties& p) {
  // AMD's version names the layer below it: "(HSA1.1,LC)" for ROCm, and "(PAL,LC)" or
  // "(PAL,HSAIL)" on Windows.
  if (p.platform == "AMD Accelerated Parallel Processing")
    return p.driver_version.find("(HSA") != std::string::npos ? Driver::rocm : Driver::amd_windows;
  if (p.platform.starts_with("Intel(R) OpenCL") && p.type == "gpu") return Driver::intel_gpu;
  if (p.platform == "NVIDIA CUDA") return Driver::nvidia;
  if (p.platform == "rusticl") return Driver::rusticl;
  if (p.platform == "Clover") return Driver::clover;
  if (p.platform == "OpenCLOn12") return Driver::direct3d;
  return p.platform == "Portable Computing Language" ? Driver::pocl : Driver::other;
}

std::optional<PciAddress> address_of(cl_device_id id) {
  // Queries of extensions, which older headers lack.
  constexpr cl_device_info kPciBusInfo = 0x410F, kTopologyAmd = 0x4037;
  constexpr cl_device_info kBusNvidia = 0x4008, kSlotNvidia = 0x4009;
  PciAddress address{};
  if (has_extension(id, "cl_khr_pci_bus_info")) {
    auto place = device_info<std::array<cl_uint, 4>>(id, kPciBusInfo);
    address = {place[0], place[1], place[2], place[3]};
  } else if (has_extension(id, "cl_amd_device_attribute_query")) {
    auto topology = device_info<std::array<cl_uchar, 24>>(id, kTopologyAmd);
    address = {std::nullopt, topology[21], topology[22], topology[23]};
  } else if (has_extension(id, "cl_nv_device_attribute_query")) {
    auto slot = device_info<cl_uint>(id, kSlotNvidia);
    address = {std::nullopt, device_info<cl_uint>(id, kBusNvidia), slot >> 3, slot & 7};
  }
  if (address.bus || address.device || address.function) return address;
  return std::nullopt;  // the host bridge's, so no answer
}

// As Mesa and ROCm name them.
bool is_named_as_apu(const std::string& name) {
  constexpr std::array kChips{"kabini",  "kaveri",  "carrizo", "stoney",    "raven",
                              "renoir",  "vangogh", "raphael", "rembrandt", "phoenix",
                              "strix",   "gfx902",  "gfx909",  "gfx90c",    "gfx1033",
                              "gfx1035", "gfx1036", "gfx1103", "gfx115"};
  return std::ranges::any_of(kChips, [&](auto chip) { return name.find(chip) != name.npos; });
}

// Mesa 25.0 and ROCm may report only what the firmware sets aside for an APU, which can be 256 MiB.
// Beyond that they take the host's memory, which is the same chips.
void correct_for_apu(Properties& p) {
  bool is_radeonsi = p.driver == Driver::rusticl && p.vendor == "AMD";
  if (!is_radeonsi && p.driver != Driver::rocm) return;
  // Mesa's cap on a buffer is at most a quarter of what it can really use.
  size_t least = is_radeonsi ? 4 * p.usual_buffer_size : 0;
  if (!is_named_as_apu(lowercase(p.name)) && least <= p.total_memory + p.total_memory / 8) return;
  os::ApuMemory known = p.address ? os::apu_memory(p.address->text()) : os::ApuMemory{};
  p.total_memory = std::max({p.total_memory, least, known.set_aside + known.lendable});
  p.shares_host_memory = true;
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

bool has_extension(cl_device_id id, const std::string& name) {
  std::string all = " " + trimmed(text_info(api().clGetDeviceInfo, id, CL_DEVICE_EXTENSIONS)) + " ";
  return all.find(" " + name + " ") != std::string::npos;
}

Properties describe(cl_platform_id platform, cl_device_id id) {
  auto text = [&](cl_device_info query) {
    return trimmed(text_info(api().clGetDeviceInfo, id, query));
  };
  auto disabled = setting_choices("TORCH_OCL_DISABLE", {"fp16", "fp64", "subgroups", "matrix"});
  auto allows = [&](const std::string& feature) {
    return std::ranges::find(disabled, feature) == disabled.end();
  };
  auto offers = [&](const std::string& feature, const std::string& prefix = "cl_khr_") {
    return has_extension(id, prefix + feature) && allows(feature);
  };
  Properties p;
  p.name = text(CL_DEVICE_NAME);
  p.vendor = text(CL_DEVICE_VENDOR);
  p.platform = trimmed(text_info(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME));
  p.version = text(CL_DEVICE_VERSION);
  p.driver_version = text(CL_DRIVER_VERSION);
  auto type = device_info<cl_device_type>(id, CL_DEVICE_TYPE);
  p.type = type & CL_DEVICE_TYPE_GPU ? "gpu" : type & CL_DEVICE_TYPE_CPU ? "cpu" : "accelerator";
  p.driver = driver_of(p);
  p.address = address_of(id);
  p.shares_host_memory = device_info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
  p.total_memory = device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  p.usual_buffer_size = device_info<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  p.max_buffer_size =
      std::max(p.usual_buffer_size, p.driver == Driver::intel_gpu ? p.total_memory : 0);
  correct_for_apu(p);
  p.local_memory_size = device_info<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  p.compute_units = std::max<cl_uint>(1, device_info<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS));
  // Mesa counts Intel's sub-slices, where Intel's own driver counts their execution units.
  bool counts_execution_units =
      p.type == "gpu" && p.vendor.starts_with("Intel") && p.driver != Driver::rusticl;
  p.cores = counts_execution_units ? (p.compute_units + 7) / 8 : p.compute_units;
  p.float_lanes = device_info<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  p.max_work_group_size =
      std::min(device_info<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
               device_info<std::array<size_t, 8>>(id, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]);
  p.max_parameter_size = device_info<size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE);
  p.has_fp16 = offers("fp16");
  p.has_fp64 = offers("fp64");
  p.may_use_matrix_units = allows("matrix");
  // Intel's runtime for CPUs leaks 2 KB for each launch that it replays, for good.
  bool leaks = p.platform.starts_with("Intel") && p.driver != Driver::intel_gpu;
  p.has_command_buffers = offers("command_buffer") && !leaks;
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
  return p;
}

}  // namespace ocl
