// What no query tells of a driver or a chip. quirks.cpp has the one table that knows their names.
#pragma once

#include <cstdint>
#include <string>

namespace ocl {

// How many a work-item has. `few` are too few for an 8x8 tile, and a kernel may ask for twice as
// many `on_request`, at the price of half the threads.
enum class Registers { scarce, few, on_request, many };

// The makers of GPUs that advice.cpp knows drivers for, by their PCI numbers.
enum class Maker : uint32_t { other = 0, amd = 0x1002, intel = 0x8086, nvidia = 0x10de };

struct Quirks {
  Maker maker = Maker::other;
  std::string flaw;             // why the device is passed over
  std::string compiler_flaw;    // why it can compile nothing
  int rank = 2;                 // of a card's drivers, the lowest serves it
  bool repeats_gpus = false;    // it lists other drivers' GPUs, with nothing to know them by
  bool runs_on_cpu = false;     // whatever its type
  bool has_pocl_cache = false;  // it compiles in a folder of its own, and needs one to start

  std::string macros;  // as build options
  std::string matrix_recipe = "portable";
  Registers registers = Registers::many;
  bool spills_sooner = false;        // than its kin, where a kernel holds many loads
  bool has_accurate_exp = false;     // native_exp is off by a few units in the last place at most
  bool divides_in_software = false;  // once a program asks for correct rounding

  // Its compiler makes any kernel fit the work-group that it asks for, if need be by spilling.
  bool keeps_group_size = false;
  size_t context_size = 64 << 20;  // about what a process takes of the device's memory

  uint64_t launches_in_batch = 16;  // between flushes
  // It wakes its threads for each launch, which costs more than a tiny kernel. So a run of those
  // waits behind a gate until the next flush, as it would in a GPU's driver.
  bool batches_tiny_launches = false;
  bool submits_at_once = false;  // and answers a flush by waiting until the GPU is idle

  bool lifts_buffer_cap = false;   // with Intel's flag and build option
  bool knows_free_memory = false;  // even where it shares the host's
};

struct Properties;

// Sets the quirks of a device that is otherwise described, and corrects what it misreports.
void apply_quirks(Properties& p);

}  // namespace ocl
