// The distribution, and the GPUs that the kernel knows.
#include <unistd.h>

#include <fstream>
#include <map>
#include <sstream>

#include "runtime/os.h"

namespace ocl::os {
namespace {

constexpr int kFirstRenderNode = 128, kRenderNodes = 64;
constexpr uint32_t kNvidia = 0x10de;  // whose OpenCL driver opens other files

// WSL 2 reaches Windows's GPUs through this file, and shows nothing else of them.
bool is_wsl() { return !access("/dev/dxg", F_OK); }

// Zero if the file is absent.
size_t number_in(const std::string& path) {
  size_t number = 0;
  std::ifstream file(path);
  file.unsetf(std::ios::basefield);  // so that 0x counts
  file >> number;
  return number;
}

std::string obstacle_at(const std::string& node) {
  if (access(node.c_str(), F_OK))
    return "There is no " + node + ": a container needs /dev/dri passed in, and for ROCm /dev/kfd.";
  if (access(node.c_str(), R_OK | W_OK))
    return "You may not open " + node + ": join the group that owns it, usually 'render'.";
  return {};
}

}  // namespace

std::vector<std::string> system_names() {
  if (is_wsl()) return {"wsl"};
  std::map<std::string, std::string> release;
  std::ifstream file("/etc/os-release");
  for (std::string line; std::getline(file, line);) {
    std::erase_if(line, [](char letter) { return letter == '"' || letter == '\''; });
    release[line.substr(0, line.find('='))] = line.substr(line.find('=') + 1);
  }
  std::vector<std::string> names{release["ID"] + " " + release["VERSION_ID"], release["ID"]};
  std::istringstream relatives(release["ID_LIKE"]);
  for (std::string name; relatives >> name;) names.push_back(name);
  return names;
}

std::vector<Gpu> gpus() {
  if (is_wsl()) return {Gpu{}};
  std::vector<Gpu> found;
  for (int number = kFirstRenderNode; number < kFirstRenderNode + kRenderNodes; ++number) {
    std::string node = "renderD" + std::to_string(number);
    if (uint32_t maker = number_in("/sys/class/drm/" + node + "/device/vendor"))
      found.push_back({maker, maker == kNvidia ? "" : obstacle_at("/dev/dri/" + node)});
  }
  return found;
}

ApuMemory apu_memory(const std::string& pci_address) {
  std::string stem = "/sys/bus/pci/devices/" + pci_address + "/mem_info_";
  return {number_in(stem + "vram_total"), number_in(stem + "vram_used"),
          number_in(stem + "gtt_total")};
}

}  // namespace ocl::os
