#include "runtime/properties.h"

#include <algorithm>
#include <array>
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

Driver driver_of(const Properties& p) {
  // AMD's version names the layer below it: "(HSA1.1,LC)" for ROCm, and "(PAL,LC)" on Windows.
  if (p.platform == "AMD Accelerated Parallel Processing")
    return p.driver_version.find("HSA") != std::string::npos ? Driver::rocm : Driver::amd_windows;
  if (p.platform.starts_with("Intel(R) OpenCL") && p.type == "gpu") return Driver::intel_gpu;
  if (p.platform == "NVIDIA CUDA") return Driver::nvidia;
  if (p.platform == "rusticl") return Driver::rusticl;
  if (p.platform == "Clover") return Driver::clover;
  return p.platform == "Portable Computing Language" ? Driver::pocl : Driver::other;
}

}  // namespace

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
  p.shares_host_memory = device_info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
  p.total_memory = device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  p.usual_buffer_size = device_info<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  p.max_buffer_size =
      std::max(p.usual_buffer_size, p.driver == Driver::intel_gpu ? p.total_memory : 0);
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
  p.has_rounded_divide = device_info<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
                         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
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
