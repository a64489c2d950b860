#include "runtime/advice.h"

#include <c10/util/StringUtil.h>

#include <algorithm>

#include "runtime/os.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

struct Packages {
  std::string_view system, title, amd, intel, nvidia, cpu;
};

// Only Debian's were checked against the distribution's archive.
constexpr Packages kPackages[] = {
    {"debian 12", "Debian 12", "mesa-opencl-icd from bookworm-backports",
     "intel-opencl-icd, or for Core Ultra and Arc B Intel's own compute-runtime packages",
     "nvidia-opencl-icd from non-free", "pocl-opencl-icd"},
    {"debian", "Debian 13", "mesa-opencl-icd, or up to the RX 7000 series rocm-opencl-icd",
     "Intel's own compute-runtime packages (legacy1 for UHD 620 and others before Iris Xe), or "
     "mesa-opencl-icd, whose driver iris caps a tensor at 1 GiB",
     "nvidia-opencl-icd from non-free", "pocl-opencl-icd"},
    {"ubuntu", "Ubuntu (unchecked)",
     "mesa-opencl-icd with its updates, or AMD's own rocm-opencl-runtime",
     "intel-opencl-icd, or for Core Ultra and Arc B Intel's own compute-runtime packages",
     "the libnvidia-compute package of your graphics driver", "pocl-opencl-icd"},
    {"fedora", "Fedora (unchecked)", "rocm-opencl or mesa-libOpenCL",
     "intel-compute-runtime, or before Iris Xe Intel's legacy1 packages or mesa-libOpenCL",
     "xorg-x11-drv-nvidia-cuda from RPM Fusion", "pocl"},
    {"arch", "Arch (unchecked)", "rocm-opencl-runtime or opencl-mesa",
     "intel-compute-runtime, or before Iris Xe Intel's legacy1 packages or opencl-mesa",
     "opencl-nvidia", "pocl"},
    {"wsl", "WSL 2 (unchecked)", "AMD's ROCm for WSL", "Intel's own compute-runtime packages",
     "torch-ocl on Windows itself", "PoCL"},
    {"windows", "Windows", "AMD's current graphics driver", "Intel's current graphics driver",
     "NVIDIA's current graphics driver", "Intel's OpenCL runtime for CPUs"},
};
constexpr Packages kElsewhere{"",
                              "this system",
                              "ROCm's OpenCL runtime, or Mesa's rusticl from 25 on",
                              "Intel's compute-runtime",
                              "the OpenCL part of NVIDIA's driver",
                              "PoCL"};

struct Offer {
  Maker maker;
  std::string_view name;
  std::string_view Packages::* packages;
};

constexpr Offer kOffers[] = {{Maker::amd, "AMD", &Packages::amd},
                             {Maker::intel, "Intel", &Packages::intel},
                             {Maker::nvidia, "NVIDIA", &Packages::nvidia}};

const Packages& packages_here() {
  for (const std::string& name : os::system_names()) {
    auto found = std::ranges::find(kPackages, name, &Packages::system);
    if (found != std::end(kPackages)) return *found;
  }
  return kElsewhere;
}

std::string install(std::string_view Packages::* which) {
  const Packages& here = packages_here();
  return c10::str("On ", here.title, ", install ", here.*which, ".");
}

std::string install_any() {
  const Packages& here = packages_here();
  std::string text = c10::str("On ", here.title, ", install ");
  for (const Offer& offer : kOffers)
    text += c10::str("for a GPU by ", offer.name, ": ", here.*offer.packages, "; ");
  return c10::str(text, "or to run on the CPU: ", here.cpu, ".");
}

}  // namespace

std::vector<std::string> advice_for_missing_gpus(const std::vector<Properties>& listed) {
  std::vector<std::string> advice;
  for (const os::Gpu& gpu : os::gpus()) {
    auto offer = std::ranges::find(kOffers, Maker{gpu.maker}, &Offer::maker);
    bool is_known = offer != std::end(kOffers);
    auto serves = [&](const Properties& p) {
      return is_known ? p.maker == offer->maker : p.type == "gpu";
    };
    // Other makers' are mostly the displays of virtual machines.
    if ((gpu.maker && !is_known) || std::ranges::any_of(listed, serves)) continue;
    std::string cure = !gpu.obstacle.empty() ? gpu.obstacle
                       : is_known            ? install(offer->packages)
                                             : install_any();
    if (std::string chosen = setting("RUSTICL_ENABLE"); !chosen.empty())
      cure += " Mesa lists only what RUSTICL_ENABLE names, which is '" + chosen + "': unset it.";
    std::string text =
        c10::str("This machine has a GPU", is_known ? " by " : "", is_known ? offer->name : "",
                 " that no usable driver lists. ", cure);
    if (!std::ranges::count(advice, text)) advice.push_back(text);
  }
  return advice;
}

std::string advice_without_devices() {
  std::vector<std::string> advice = advice_for_missing_gpus({});
  return advice.empty() ? install_any() : c10::Join(" ", advice);
}

std::string advice_for(const Properties& device) {
  auto offer = std::ranges::find(kOffers, device.maker, &Offer::maker);
  if (offer != std::end(kOffers)) return install(offer->packages);
  return device.type == "cpu" ? install(&Packages::cpu) : "Install its maker's current driver.";
}

}  // namespace ocl
