// Which matrix hardware a device has, and its driver's compiler can reach.
#include <regex>

#include "engines/matmul/matrix_choice.h"

namespace ocl::matrix {
namespace {

constexpr cl_device_info kSubGroupSizesIntel = 0x4108, kComputeCapabilityNvidia = 0x4000;

// By name, since the compiler claims some instructions that it then fails on. AMD's driver names a
// device by its target, such as gfx90a:sramecc+:xnack-.
std::string_view offered_by_amd(const std::string& name) {
  constexpr std::pair<const char*, std::string_view> kFamilies[] = {
      {"gfx11[0-5].", "wmma11"}, {"gfx117.", "wmma12"},  {"gfx120.", "wmma12"},
      {"gfx90[8a]", "mfma"},     {"gfx94[0-2]", "mfma"}, {"gfx950", "mfma"},
      {"gfx906", "dot2"},        {"gfx101[12]", "dot2"}, {"gfx103.", "dot2"}};
  std::string processor = name.substr(0, name.find(':'));
  for (auto [pattern, recipe] : kFamilies) {
    if (std::regex_match(processor, std::regex(pattern))) return recipe;
  }
  return "portable";
}

// The instruction exists only for the least size of sub-group: 8 on Xe-HPG, and 16 since Xe-HPC.
std::string_view offered_by_intel(const Device& device) {
  size_t sizes[8] = {};
  api().clGetDeviceInfo(device.id, kSubGroupSizesIntel, sizeof sizes, sizes, nullptr);
  auto has = [&](size_t size) { return std::ranges::count(sizes, size) > 0; };
  if (!has(8)) return has(16) ? "xmx16" : "portable";
  // Arc A's sub-groups can work in pairs, and Arrow Lake's cannot.
  bool has_pairs = device.has_extension("cl_intel_subgroup_split_matrix_multiply_accumulate");
  return has_pairs ? "xmx8" : "xmx8_unpaired";
}

std::string_view offered_by_nvidia(const Device& device) {
  cl_uint major = 0;
  api().clGetDeviceInfo(device.id, kComputeCapabilityNvidia, sizeof major, &major, nullptr);
  return major >= 8 ? "mma" : "portable";
}

// Mesa's compiler has no way to reach any of them.
std::string_view name_for(const Device& device) {
  const Properties& p = device.properties;
  // On Windows, older Radeons have a compiler that is not LLVM's, and lacks its builtins.
  bool is_llvm = p.driver_version.find(",LC") != std::string::npos;
  if ((p.driver == Driver::rocm || (p.driver == Driver::amd_windows && is_llvm)) && p.has_fp16)
    return offered_by_amd(p.name);
  if (p.has_subgroups && device.has_extension("cl_intel_subgroup_matrix_multiply_accumulate"))
    return offered_by_intel(device);
  return p.driver == Driver::nvidia ? offered_by_nvidia(device) : "portable";
}

}  // namespace

const Recipe& offered_by(const Device& device) {
  return *std::ranges::find(recipes(), name_for(device), &Recipe::name);
}

}  // namespace ocl::matrix
