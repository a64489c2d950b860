// docs/drivers.md tells users what is done for each driver.
#include <algorithm>
#include <regex>

#include "runtime/os.h"
#include "runtime/properties.h"

namespace ocl {
namespace {

// Each text is a regular expression that is sought in the device's own, in either case.
struct Devices {
  const char *type = nullptr, *platform = nullptr, *vendor = nullptr, *driver = nullptr;
  const char *name = nullptr, *extension = nullptr;
  int before = 0;  // the driver's first release without the quirk
  bool (*when)(const Properties&) = nullptr;

  bool include(const Properties& p) const {
    auto finds = [](const char* pattern, const std::string& text) {
      return !pattern || std::regex_search(text, std::regex(pattern, std::regex::icase));
    };
    return (!type || p.type == type) && (!extension || p.has_extension(extension)) &&
           (!before || std::atoi(p.driver_version.c_str()) < before) && (!when || when(p)) &&
           finds(platform, p.platform) && finds(vendor, p.vendor) &&
           finds(driver, p.driver_version) && finds(name, p.name);
  }
};

constexpr char kAmd[] = "^AMD Accelerated Parallel Processing$", kMesa[] = "^rusticl$";
constexpr char kPocl[] = "^Portable Computing Language$", kNvidia[] = "^NVIDIA CUDA$";
// AMD's version names the layers below it: "(HSA1.1,LC)" for ROCm, and on Windows "(PAL,LC)" or,
// for older Radeons, "(PAL,HSAIL)". Only LC, which is LLVM, has builtins for matrix instructions.
constexpr char kRocm[] = R"(\(HSA)", kLlvm[] = R"(\(HSA|,LC)";
constexpr char kXmx[] = "cl_intel_subgroup_matrix_multiply_accumulate";
constexpr char kPairedXmx[] = "cl_intel_subgroup_split_matrix_multiply_accumulate";
constexpr char kApus[] =
    "kabini|kaveri|carrizo|stoney|raven|renoir|vangogh|raphael|rembrandt|phoenix|strix|"
    "gfx90[29c]|gfx103[356]|gfx1103|gfx115";

// By name, since the compiler claims some instructions that it then fails on. AMD's driver names a
// device by its target, such as gfx90a:sramecc+:xnack-.
constexpr Devices radeons(const char* name) {
  return {
      .platform = kAmd, .driver = kLlvm, .name = name, .when = [](auto& p) { return p.has_fp16; }};
}

// The matrix instruction exists only for the least size of sub-group.
template <size_t size>
bool starts_at(const Properties& p) {
  return p.has_subgroups && p.least_subgroup == size;
}

// A driver may report only what the firmware sets aside for an APU, which can be 256 MiB. Beyond
// that it takes the host's memory, which is the same chips.
void treat_as_apu(Properties& p, size_t least_memory = 0) {
  os::ApuMemory known = p.address ? os::apu_memory(p.address->text()) : os::ApuMemory{};
  p.total_memory = std::max({p.total_memory, least_memory, known.set_aside + known.lendable});
  p.shares_host_memory = true;
}

// Mesa's cap on a buffer is at most a quarter of what it can really use.
void treat_as_mesas_apu(Properties& p) { treat_as_apu(p, 4 * p.usual_buffer_size); }
bool hides_memory(const Properties& p) { return 4 * p.usual_buffer_size > p.total_memory / 8 * 9; }

// Every row that includes a device applies, from the top.
constexpr struct {
  Devices devices;
  void (*apply)(Properties&);
} kQuirks[] = {
    // Makers. OpenCL promises nothing of native_exp, but the first three document theirs.
    {{.type = "gpu", .vendor = "^(AMD|Advanced Micro)"},
     [](auto& p) { p.maker = Maker::amd, p.has_accurate_exp = true; }},
    {{.type = "gpu", .vendor = "^NVIDIA"},
     [](auto& p) { p.maker = Maker::nvidia, p.has_accurate_exp = true; }},
    {{.type = "gpu", .vendor = "^Intel"},
     [](auto& p) {
       p.maker = Maker::intel, p.has_accurate_exp = true;
       p.registers = p.has_extension(kXmx) ? Registers::on_request : Registers::few;
       p.cores = (p.compute_units + 7) / 8;  // they are execution units
     }},
    {{.type = "gpu", .vendor = "^(ARM|Qualcomm|Imagination|Broadcom)"},
     [](auto& p) { p.registers = Registers::scarce; }},

    {{.platform = "^(AMD Accelerated|Intel|NVIDIA CUDA|rusticl|Portable Computing)"},
     [](auto& p) { p.keeps_group_size = p.registers != Registers::scarce; }},

    // AMD's drivers. A maker's own ranks first, as it reaches the matrix units.
    {{.platform = kAmd}, [](auto& p) { p.rank = 0, p.knows_free_memory = true; }},
    {{.platform = kAmd, .driver = kRocm},
     [](auto& p) { p.submits_at_once = true, p.knows_free_memory = false; }},
    {{.platform = kAmd, .driver = kRocm, .name = kApus}, [](auto& p) { treat_as_apu(p); }},
    {radeons("^gfx(906|101[12]|103.)(:|$)"), [](auto& p) { p.matrix_recipe = "dot2"; }},
    {radeons("^gfx(90[8a]|94[0-2]|950)(:|$)"), [](auto& p) { p.matrix_recipe = "mfma"; }},
    {radeons("^gfx11[0-5].(:|$)"), [](auto& p) { p.matrix_recipe = "wmma11"; }},
    {radeons("^gfx(117|120).(:|$)"), [](auto& p) { p.matrix_recipe = "wmma12"; }},

    // Intel's drivers. Those for CPUs leak 2 KB for each launch that they replay, for good.
    {{.platform = "^Intel", .when = [](auto& p) { return p.type != "gpu"; }},
     [](auto& p) { p.has_command_buffers = false; }},
    {{.platform = "Emulation"}, [](auto& p) { p.runs_on_cpu = true; }},  // of FPGAs
    {{.type = "gpu", .platform = R"(^Intel\(R\) OpenCL)"},
     [](auto& p) {
       p.rank = 0, p.divides_in_software = true, p.lifts_buffer_cap = true;
       p.max_buffer_size = std::max(p.usual_buffer_size, p.total_memory);
     }},
    // Xe-HPC and later; then Xe-HPG, whose sub-groups work in pairs on Arc A but not on Arrow Lake.
    {{.extension = kXmx, .when = starts_at<16>}, [](auto& p) { p.matrix_recipe = "xmx16"; }},
    {{.extension = kXmx, .when = starts_at<8>},
     [](auto& p) {
       p.spills_sooner = !p.has_extension(kPairedXmx);
       p.matrix_recipe = p.has_extension(kPairedXmx) ? "xmx8" : "xmx8_unpaired";
     }},

    // NVIDIA's driver.
    {{.platform = kNvidia}, [](auto& p) { p.rank = 0, p.context_size = 512 << 20; }},
    {{.platform = kNvidia, .when = [](auto& p) { return p.compute_capability >= 8; }},
     [](auto& p) { p.matrix_recipe = "mma"; }},

    // Mesa, whose compiler reaches no matrix units. It counts Intel's sub-slices as compute units.
    {{.platform = kMesa},
     [](auto& p) { p.rank = 1, p.cores = p.compute_units, p.macros += " -DON_MESA"; }},
    // After each flush, 25.0 waits until the GPU is idle before it submits more. 26.2 does not.
    {{.platform = kMesa, .before = 26},
     [](auto& p) { p.launches_in_batch = 128, p.macros += " -DLOSES_STORES"; }},
    {{.name = "^llvmpipe"}, [](auto& p) { p.macros += " -DON_LLVMPIPE"; }},
    {{.platform = kMesa, .vendor = "^AMD$", .name = kApus}, treat_as_mesas_apu},
    {{.platform = kMesa, .vendor = "^AMD$", .when = hides_memory}, treat_as_mesas_apu},
    // No short test would find all the faults of 22.3.
    {{.platform = kMesa, .before = 25},
     [](auto& p) {
       p.flaw = "is listed by Mesa " + p.driver_version +
                ", and Mesa before 25 is known to compute wrong results.";
     }},
    // It can be told to claim any version.
    {{.platform = "^Clover$"},
     [](auto& p) {
       p.flaw = "is listed by Mesa's old driver Clover, which cannot compile OpenCL C 1.2.";
     }},

    // Microsoft's layer over Direct3D.
    {{.platform = "^OpenCLOn12$"}, [](auto& p) { p.rank = 3, p.repeats_gpus = true; }},

    // PoCL.
    {{.platform = kPocl},
     [](auto& p) { p.has_pocl_cache = true, p.batches_tiny_launches = p.type == "cpu"; }},
    // Zen 3 has no AVX-512. An old PoCL that takes a newer processor for it still links its AVX-512
    // library, and then ends the process while it compiles.
    {{.platform = kPocl,
      .when = [](auto& p) { return p.version.ends_with("znver3") && p.float_lanes >= 16; }},
     [](auto& p) {
       p.compiler_flaw =
           "is too old for this processor, and would crash. Install your distribution's PoCL, such "
           "as pocl-opencl-icd.";
     }},
};

}  // namespace

void apply_quirks(Properties& p) {
  for (const auto& [devices, apply] : kQuirks) {
    if (devices.include(p)) apply(p);
  }
}

}  // namespace ocl
