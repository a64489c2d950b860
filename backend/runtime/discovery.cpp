#include "runtime/discovery.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/advice.h"
#include "runtime/os.h"
#include "runtime/settings.h"

namespace ocl {
namespace {

constexpr cl_device_info kUuid = 0x106A;  // which older headers lack

// What tells a card from the others, whichever driver lists it.
struct Card {
  std::optional<PciAddress> address;
  std::array<cl_uchar, 16> uuid{};

  explicit Card(const Found& found) : address(found.properties.address) {
    if (found.properties.has_extension("cl_khr_device_uuid"))
      uuid = device_info<decltype(uuid)>(found.id, kUuid);
  }

  // Drivers make up UUIDs in different ways, so an address counts for more.
  bool is(const Card& other) const {
    if (address && other.address) return address->may_be(*other.address);
    return uuid != decltype(uuid){} && uuid == other.uuid;
  }
};

struct Candidate : Found {
  cl_platform_id platform;
  Card card;
  std::string flaw;  // why it cannot be used
};

using Candidates = std::vector<const Candidate*>;

std::string flaw_of(const Properties& p) {
  if (!p.flaw.empty()) return p.name + " " + p.flaw;
  if (!p.version.starts_with("OpenCL 1.0") && !p.version.starts_with("OpenCL 1.1")) return {};
  return c10::str(p.name, " has ", p.version, ", and needs a driver for OpenCL 1.2 or newer.");
}

// GPUs first, and among them those with memory of their own.
int precedence(const Candidate& candidate) {
  const Properties& p = candidate.properties;
  if (p.type != "gpu") return p.type == "cpu" ? 3 : 2;
  return p.shares_host_memory;
}

// Mesa reads its settings as it starts. They are put back afterwards, so that they reach neither
// OpenGL nor the programs that this one starts.
class MesaSettings {
 public:
  MesaSettings() {
    // It lists no Radeon and no Intel GPU unless it is told to. The others are its own default.
    if (setting("RUSTICL_ENABLE").empty())
      change("RUSTICL_ENABLE", "radeonsi,iris,asahi,freedreno,panfrost");
    // Before 26 it compiles for RDNA with LLVM, which spills hundreds of attention's registers.
    std::string flags = setting("AMD_DEBUG");
    if (flags.find("usellvm") == flags.npos)
      change("AMD_DEBUG", flags.empty() ? "useaco" : flags + ",useaco");
    // With AVX-512, llvmpipe's LLVM 19 miscompiles choices of bits, such as copysign.
    if (setting("GALLIUM_OVERRIDE_CPU_CAPS").empty()) change("GALLIUM_OVERRIDE_CPU_CAPS", "avx");
  }
  MesaSettings(const MesaSettings&) = delete;

  ~MesaSettings() {
    for (const auto& [name, value] : before_)
      value.empty() ? os::unset_variable(name) : os::set_variable(name, value.c_str(), true);
  }

 private:
  void change(const char* name, const std::string& value) {
    before_.emplace_back(name, os::variable(name));
    os::set_variable(name, value.c_str(), /*overwrite=*/true);
  }

  std::vector<std::pair<const char*, std::string>> before_;
};

std::vector<Candidate> find_all() {
  MesaSettings mesa;
  const std::string& problem = open_loader();
  TORCH_CHECK(problem.empty(), "No OpenCL device: ", problem, ". ", advice_without_devices());
  // Our kernels fix their group size, so PoCL's compiling each again for a launch gains nothing.
  os::set_variable("POCL_WORK_GROUP_SPECIALIZATION", "0", /*overwrite=*/false);
  // PoCL 7.1 would load a value again after a barrier, when it may have changed (pocl/pocl#2269).
  os::set_variable("POCL_PREGION_VALUE_REMAT", "0", /*overwrite=*/false);
  auto kept = os::keep_signal_handlers();  // CPU drivers replace them as they start
  cl_uint count = 0;
  if (api().clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) count = 0;
  TORCH_CHECK(count > 0, "No OpenCL device: no OpenCL driver is installed. ",
              advice_without_devices());
  std::vector<cl_platform_id> platforms(count);
  OCL_CALL("this machine", clGetPlatformIDs, count, platforms.data(), nullptr);
  std::vector<Candidate> found;
  std::vector<std::string> names;
  bool has_pocl = false;
  for (cl_platform_id platform : platforms) {
    Properties driver;
    driver.platform =
        names.emplace_back(text_info(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME));
    apply_quirks(driver);
    has_pocl |= driver.has_pocl_cache;
    if (api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) || !count) continue;
    std::vector<cl_device_id> ids(count);
    OCL_CALL(names.back(), clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, ids.data(),
             nullptr);
    for (cl_device_id id : ids) {
      if (device_info<cl_bool>(id, CL_DEVICE_AVAILABLE) &&
          device_info<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE)) {
        Found one{id, describe(platform, id)};
        found.push_back({one, platform, Card(one), flaw_of(one.properties)});
      }
    }
  }
  TORCH_CHECK(!found.empty(), "No OpenCL device: the installed drivers (", c10::Join(", ", names),
              ") list none. ", advice_without_devices(),
              has_pocl ? " PoCL needs a folder that it can write to: set POCL_CACHE_DIR." : "");
  std::ranges::stable_sort(found, {}, precedence);
  return found;
}

// Within one platform, devices that share an address are the tiles or partitions of a card.
bool has_better_driver(const Candidate* candidate, const Candidates& all) {
  return std::ranges::any_of(all, [&](const Candidate* other) {
    bool are_gpus = candidate->properties.type == "gpu" && other->properties.type == "gpu";
    bool may_be_same = other->card.is(candidate->card) || candidate->properties.repeats_gpus;
    bool same = other->id == candidate->id ||
                (are_gpus && other->platform != candidate->platform && may_be_same);
    return same && std::pair(other->properties.rank, other) <
                       std::pair(candidate->properties.rank, candidate);
  });
}

bool matches(const std::string& item, const Properties& p) {
  if (std::ranges::all_of(item, [](unsigned char c) { return std::isdigit(c); })) return false;
  if (item == "gpu" || item == "cpu" || item == "accelerator") return item == p.type;
  return lowercase(p.name + "\n" + p.platform).find(item) != std::string::npos;
}

// The usable devices that one item of TORCH_OCL_DEVICES names. A number is an index into `usual`.
Candidates named_by(const std::string& item, const Candidates& usual,
                    const std::vector<Candidate>& all) {
  std::vector<std::string> listing;
  for (const Candidate* each : usual) {
    if (item == std::to_string(listing.size())) return {each};
    const Properties& p = each->properties;
    listing.push_back(c10::str(listing.size(), " is ", p.name, " (", p.type, ")"));
  }
  Candidates named;
  std::string flaw;
  for (const Candidate& each : all) {
    if (!matches(item, each.properties)) continue;
    if (each.flaw.empty()) named.push_back(&each);
    flaw = each.flaw.empty() ? "" : each.flaw + " " + advice_for(each.properties);
  }
  TORCH_CHECK_VALUE(!named.empty() || flaw.empty(), "TORCH_OCL_DEVICES names '", item, "', but ",
                    flaw);
  TORCH_CHECK_VALUE(!named.empty(), "TORCH_OCL_DEVICES names '", item,
                    "', which matches no device. Give positions, types or parts of names: ",
                    c10::Join("; ", listing), ".");
  return named;
}

struct Choice {
  Candidates counted, others;

  Candidates in_order() const {
    Candidates all = counted;
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }
};

Choice by_default(const Candidates& usable) {
  bool has_gpu = usable[0]->properties.type == "gpu";
  Choice choice;
  for (const Candidate* each : usable) {
    bool is_wanted = !has_better_driver(each, usable) && !(has_gpu && each->properties.runs_on_cpu);
    (is_wanted ? choice.counted : choice.others).push_back(each);
  }
  // An integrated GPU would hold a discrete one back. It keeps its index.
  bool has_discrete = precedence(*choice.counted[0]) == 0;
  auto is_slow = [&](const Candidate* each) { return has_discrete && precedence(*each) == 1; };
  auto slow = std::ranges::stable_partition(choice.counted, std::not_fn(is_slow));
  choice.others.insert(choice.others.begin(), slow.begin(), slow.end());
  choice.counted.erase(slow.begin(), slow.end());
  return choice;
}

// Whatever an item names counts, but one item counts a card only once.
Choice by_setting(const std::vector<std::string>& items, const Candidates& usual,
                  const std::vector<Candidate>& all) {
  Choice choice;
  auto add = [](Candidates& to, const Candidate* each) {
    if (std::ranges::find(to, each->id, &Candidate::id) == to.end()) to.push_back(each);
  };
  for (const std::string& item : items) {
    Candidates named = named_by(item, usual, all);
    for (const Candidate* each : named)
      add(has_better_driver(each, named) ? choice.others : choice.counted, each);
  }
  std::erase_if(choice.others, [&](const Candidate* each) {
    return std::ranges::count(choice.counted, each->id, &Candidate::id) > 0;
  });
  return choice;
}

// As for CUDA, the list ends at the first item that is no device's index.
Choice only_visible(const Candidates& counted, const std::string& text) {
  Choice choice;
  for (const std::string& item : setting_list("CUDA_VISIBLE_DEVICES")) {
    size_t index = 0;
    while (index < counted.size() && item != std::to_string(index)) ++index;
    if (index == counted.size() || std::ranges::count(choice.counted, counted[index])) break;
    choice.counted.push_back(counted[index]);
  }
  TORCH_CHECK(!text.empty() && !text.starts_with("-"),
              "No OpenCL device: CUDA_VISIBLE_DEVICES is '", text,
              "', which hides them all under the CUDA shim.");
  TORCH_CHECK_VALUE(!choice.counted.empty(), "CUDA_VISIBLE_DEVICES is '", text,
                    "', but under the CUDA shim it must list indices below ", counted.size(),
                    ", such as 0.");
  return choice;
}

}  // namespace

std::string Listing::what_is_missing() const {
  return trimmed(c10::Join(" ", passed_over) + " " + c10::Join(" ", advice));
}

Listing discover() {
  std::vector<Candidate> all = find_all();
  Listing listing;
  Candidates usable;
  std::vector<Properties> described;
  for (const Candidate& each : all) {
    if (!each.flaw.empty()) continue;
    usable.push_back(&each), described.push_back(each.properties);
  }
  bool has_gpu = !usable.empty() && usable[0]->properties.type == "gpu";
  listing.advice = advice_for_missing_gpus(described);
  for (const Candidate& each : all) {
    if (each.flaw.empty()) continue;
    bool needs_cure = !has_gpu && listing.advice.empty();
    listing.passed_over.push_back(each.flaw +
                                  (needs_cure ? " " + advice_for(each.properties) : ""));
  }
  TORCH_CHECK(!usable.empty(), "No OpenCL device: ", listing.what_is_missing());
  std::vector<std::string> items = setting_list("TORCH_OCL_DEVICES");
  Choice choice = by_default(usable);
  if (!items.empty()) choice = by_setting(items, choice.in_order(), all);
  if (auto visible = visible_devices()) choice = only_visible(choice.counted, *visible);
  listing.counted = choice.counted.size();
  for (const Candidate* each : choice.in_order()) listing.devices.push_back(*each);
  return listing;
}

}  // namespace ocl
