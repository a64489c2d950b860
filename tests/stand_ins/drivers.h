// What GPUs' drivers report and enforce, with the source of each fact. "clr" is ROCm/clr at
// f9f995c6d, "NEO" is intel/compute-runtime at e37c60bf2a, and "rusticl" is that folder of Mesa. A
// name with a number is an issue on GitHub that quotes clinfo. Names of cards, their memory,
// compute units and PCI addresses are examples.
#pragma once

#include <array>
#include <cstdint>
#include <string>

constexpr uint64_t kKiB = 1 << 10, kMiB = 1 << 20, kGiB = 1 << 30;

struct Driver {
  std::string key, platform, name, vendor, version, language, driver_version;
  // Those that need the compiler's help are offered only if the CPU driver below has them.
  std::string extensions;
  uint64_t compute_units, items, local_memory, arguments, memory, buffer;
  std::array<uint32_t, 3> address = {};  // the PCI bus, device and function
  bool shares_host_memory = false;
  uint64_t heavy_items = 0;  // the work-group that products and attention get, if it is smaller

  bool compiles_nothing = false;
  bool spills = false;              // a buffer beyond its memory goes to the host's, with no error
  bool drops_bad_launches = false;  // one with too much local memory fails only in its event
  bool has_32_bit_grids = false;
  bool markers_lack_times = false;
  // NEO's ways. CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL lifts the cap on a buffer, for kernels built
  // with -cl-intel-greater-than-4GB-buffer-required (programmers-guide/
  // ALLOCATIONS_GREATER_THAN_4GB.md). Mapping part of a buffer in video memory allocates a copy of
  // all of it (mem_obj.cpp, getBasePtrForMap). CL_MEM_ALLOC_HOST_PTR alone leaves it there
  // (extension cl_intel_mem_force_host_memory).
  bool is_intel = false;
  // native_exp2 is one instruction, which is off by a few units in the last place: v_exp_f32 in
  // AMD's ISA guides, ex2.approx in NVIDIA's PTX manual, and exp in Intel's extended math. A CPU
  // driver's is far coarser.
  bool has_accurate_exp = true;
  // Without -cl-fp32-correctly-rounded-divide-sqrt, a / b is a * (1 / b): Mesa's nir_lower_alu, and
  // IGC's LegalizationPass.cpp. Not all offer that option: rusticl, api/device.rs, and NEO,
  // cl_device_caps.cpp.
  bool divides_roughly = false, may_round_division = true;
};

inline const Driver kDrivers[] = {
    // The limits: clr, rocdevice.cpp. The names: ROCm/legacy-rocm-build#1215. It spills in
    // rocmemory.cpp. Local memory is checked only on the queue's own thread, in rocvirtual.cpp,
    // submitKernelInternal, whose flush() also waits for the GPU.
    {.key = "rocm",
     .platform = "AMD Accelerated Parallel Processing",
     .name = "gfx1100",
     .vendor = "Advanced Micro Devices, Inc.",
     .version = "OpenCL 2.0 ",
     .language = "OpenCL C 2.0 ",
     .driver_version = "3649.0 (HSA1.1,LC)",
     .extensions = "cl_khr_fp16 cl_khr_fp64 cl_khr_subgroups cl_amd_device_attribute_query",
     .compute_units = 48,
     .items = 256,
     .local_memory = 64 * kKiB,
     .arguments = 1024,
     .memory = 16 * kGiB,
     .buffer = 16 * kGiB / 100 * 85,
     .address = {3, 0, 0},
     .spills = true,
     .drops_bad_launches = true,
     .has_32_bit_grids = true},
    // The same runtime over PAL, which submits at a flush. The names: janhq/jan#1608.
    {.key = "amd-windows",
     .platform = "AMD Accelerated Parallel Processing",
     .name = "gfx1030",
     .vendor = "Advanced Micro Devices, Inc.",
     .version = "OpenCL 2.0 AMD-APP (3592.0)",
     .language = "OpenCL C 2.0",
     .driver_version = "3592.0 (PAL,LC)",
     .extensions = "cl_khr_fp16 cl_khr_fp64 cl_khr_subgroups cl_amd_device_attribute_query",
     .compute_units = 36,
     .items = 256,
     .local_memory = 64 * kKiB,
     .arguments = 1024,
     .memory = 16 * kGiB,
     .buffer = 16 * kGiB / 100 * 85,
     .address = {4, 0, 0},
     .spills = true,
     .has_32_bit_grids = true},
    // It reports 95% of the card's memory, and caps a buffer at 4 GB (NEO, device_caps.cpp).
    // Local memory and arguments: CNugteren/CLBlast#521. No fp64: intel/torch-xpu-ops#628.
    {.key = "arc",
     .platform = "Intel(R) OpenCL Graphics",
     .name = "Intel(R) Arc(TM) A770 Graphics",
     .vendor = "Intel(R) Corporation",
     .version = "OpenCL 3.0 NEO ",
     .language = "OpenCL C 1.2 ",
     .driver_version = "26.27",
     .extensions = "cl_khr_fp16 cl_khr_subgroups cl_intel_subgroups cl_khr_pci_bus_info "
                   "cl_khr_device_uuid cl_intel_mem_force_host_memory "
                   "cl_intel_subgroup_matrix_multiply_accumulate "
                   "cl_intel_subgroup_split_matrix_multiply_accumulate",
     .compute_units = 512,
     .items = 1024,
     .local_memory = 64 * kKiB,
     .arguments = 2048,
     .memory = 16 * kGiB / 100 * 95,
     .buffer = 4 * kGiB - 8 * kKiB,
     .address = {5, 0, 0},
     .is_intel = true,
     .divides_roughly = true},
    // It reports 94% of the machine's memory, less 450 MB (NEO, device_caps.cpp): here of 64 GiB.
    {.key = "intel-integrated",
     .platform = "Intel(R) OpenCL Graphics",
     .name = "Intel(R) Iris(R) Xe Graphics",
     .vendor = "Intel(R) Corporation",
     .version = "OpenCL 3.0 NEO ",
     .language = "OpenCL C 1.2 ",
     .driver_version = "26.27",
     .extensions = "cl_khr_fp16 cl_khr_subgroups cl_intel_subgroups cl_khr_pci_bus_info "
                   "cl_khr_device_uuid cl_intel_mem_force_host_memory",
     .compute_units = 96,
     .items = 512,
     .local_memory = 64 * kKiB,
     .arguments = 2048,
     .memory = 64 * kGiB / 100 * 94 - 450 * kMiB,
     .buffer = 4 * kGiB - 8 * kKiB,
     .address = {0, 2, 0},
     .shares_host_memory = true,
     .is_intel = true,
     .divides_roughly = true,
     .may_round_division = false},
    // The card that "rocm" lists. The names: clearlinux/distribution#2758. The cap on a buffer:
    // rusticl, core/device.rs. Nothing runs before a flush (core/queue.rs). With profiling, it
    // waits
    // after each command, and times only those that have work (core/event.rs).
    {.key = "rusticl",
     .platform = "rusticl",
     .name = "AMD Radeon RX 7900 GRE (radeonsi, navi31, ACO)",
     .vendor = "AMD",
     .version = "OpenCL 3.0 ",
     .language = "OpenCL C 1.2 ",
     .driver_version = "26.1.6",
     .extensions = "cl_khr_pci_bus_info cl_khr_device_uuid",
     .compute_units = 80,
     .items = 1024,
     .local_memory = 64 * kKiB,
     .arguments = 4096,
     .memory = 16 * kGiB,
     .buffer = 2 * kGiB - 1,
     .address = {3, 0, 0},
     .markers_lack_times = true,
     .divides_roughly = true,
     .may_round_division = false},
    // What Mesa 25.0.7 itself reports over its drm-shim: only the memory that the firmware sets
    // aside. It takes the host's beyond that (winsys/amdgpu/drm/amdgpu_bo.c).
    {.key = "apu",
     .platform = "rusticl",
     .name = "AMD Radeon Graphics (radeonsi, raphael_mendocino, ACO)",
     .vendor = "AMD",
     .version = "OpenCL 3.0 ",
     .language = "OpenCL C 1.2 ",
     .driver_version = "25.0.7",
     .extensions = "cl_khr_pci_bus_info cl_khr_device_uuid",
     .compute_units = 2,
     .items = 1024,
     .local_memory = 64 * kKiB,
     .arguments = 4096,
     .memory = 512 * kMiB,
     .buffer = 2 * kGiB,
     .address = {12, 0, 0},
     .spills = true,
     .markers_lack_times = true,
     .divides_roughly = true,
     .may_round_division = false},
    // Microsoft's layer over Direct3D, which gives neither an address nor a UUID. The limits are
    // examples.
    {.key = "direct3d",
     .platform = "OpenCLOn12",
     .name = "AMD Radeon RX 6800",
     .vendor = "Microsoft",
     .version = "OpenCL 3.0 D3D12 Implementation",
     .language = "OpenCL C 1.2 ",
     .driver_version = "1.1.0",
     .compute_units = 1,
     .items = 1024,
     .local_memory = 32 * kKiB,
     .arguments = 1024,
     .memory = 16 * kGiB,
     .buffer = kGiB},
    // The names and the work-group: silx-kit/pyFAI#666. The other limits are OpenCL's least.
    {.key = "clover",
     .platform = "Clover",
     .name = "AMD TONGA (DRM 3.10.0, LLVM 3.9.1)",
     .vendor = "AMD",
     .version = "OpenCL 1.1 Mesa 13.0.6",
     .language = "OpenCL C 1.1 ",
     .driver_version = "13.0.6",
     .compute_units = 28,
     .items = 256,
     .local_memory = 32 * kKiB,
     .arguments = 1024,
     .memory = 4 * kGiB,
     .buffer = kGiB,
     .compiles_nothing = true},
    // The names and the work-group: ARM-software/ComputeLibrary#999. A complex kernel gets a
    // smaller
    // group (Arm's OpenCL Developer Guide 101574, 5.8.3). The other limits are OpenCL's least.
    {.key = "mali",
     .platform = "ARM Platform",
     .name = "Mali-G52",
     .vendor = "ARM",
     .version = "OpenCL 2.0 git.c8adbf9",
     .language = "OpenCL C 2.0 git.c8adbf9",
     .driver_version = "2.0",
     .extensions = "cl_khr_fp16",
     .compute_units = 2,
     .items = 384,
     .local_memory = 32 * kKiB,
     .arguments = 1024,
     .memory = 4 * kGiB,
     .buffer = kGiB,
     .shares_host_memory = true,
     .heavy_items = 128,
     .has_accurate_exp = false},
    // The names and the UUID: xmrig/xmrig#3784. Local memory and arguments: hashcat/hashcat#3916.
    // The
    // work-group, and a buffer of a quarter of the memory: bene51/3Dscript#27.
    {.key = "nvidia",
     .platform = "NVIDIA CUDA",
     .name = "NVIDIA GeForce RTX 3050 Laptop GPU",
     .vendor = "NVIDIA Corporation",
     .version = "OpenCL 3.0 CUDA",
     .language = "OpenCL C 1.2 ",
     .driver_version = "590.48.01",
     .extensions = "cl_khr_fp64 cl_khr_device_uuid cl_nv_device_attribute_query",
     .compute_units = 16,
     .items = 1024,
     .local_memory = 48 * kKiB,
     .arguments = 4352,
     .memory = 4 * kGiB,
     .buffer = kGiB,
     .address = {1, 0, 0}},
};
