// An OpenCL loader that passes a CPU driver off as GPUs' drivers. This half lists and describes
// them, and limits.cpp enforces their limits. Over idle.c, it needs neither of those.
//
// $OCL_STAND_INS names the platforms in order, as in "rocm rusticl cpu", where "cpu" is the CPU
// driver itself. A name may be followed by changes, as in "arc:buffer=1000000:bus=7". Without the
// variable, every call passes through.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <sstream>
#include <vector>

#include "cards.h"

namespace {

void change(Card& card, const std::string& name, const std::string& value) {
  if (name == "bus") {
    card.address[0] = std::stoul(value);
  } else if (name == "version") {
    card.driver_version = value;
  } else if (name == "name") {
    card.name = value;
    std::ranges::replace(card.name, ',', ':');
  } else if (name == "with") {
    card.extensions += " " + value;
  } else if (name == "without") {
    card.extensions.erase(card.extensions.find(value), value.size());
  } else {
    std::map<std::string, uint64_t*> fields = {{"buffer", &card.buffer},
                                               {"memory", &card.memory},
                                               {"units", &card.compute_units},
                                               {"held_by_others", &card.held_by_others},
                                               {"kernel_items", &card.every_kernels_items},
                                               {"subgroup", &card.least_subgroup},
                                               {"local", &card.local_memory},
                                               {"local_factor", &card.local_factor}};
    *fields.at(name) = std::stoull(value);
  }
}

bool variable_has(const char* name, const char* part) {
  const char* value = std::getenv(name);
  return value && std::strstr(value, part);
}

// As Mesa does when it starts: rusticl, mesa/pipe/device.rs, and radeonsi, si_pipe.c.
void read_mesas_settings(Card& card) {
  card.is_listed = variable_has("RUSTICL_ENABLE", "radeonsi");
  size_t compiler = card.name.find("ACO");
  if (compiler != card.name.npos && card.driver_version < "26" &&
      !variable_has("AMD_DEBUG", "useaco"))
    card.name.replace(compiler, 3, "LLVM");
}

struct Machine {
  std::list<Card> cards;
  std::vector<cl_platform_id> platforms;
  cl_device_id cpu = nullptr;

  Machine() {
    cl_platform_id real = nullptr;
    const char* wanted = std::getenv("OCL_STAND_INS");
    if (!wanted || REAL(clGetPlatformIDs)(1, &real, nullptr)) return;
    REAL(clGetDeviceIDs)(real, CL_DEVICE_TYPE_ALL, 1, &cpu, nullptr);
    std::istringstream words(wanted);
    for (std::string word; words >> word;) {
      std::ranges::replace_if(word, [](char c) { return c == ':' || c == '='; }, ' ');
      std::istringstream parts(word);
      parts >> word;
      if (word == "cpu") {
        platforms.push_back(real);
        continue;
      }
      auto driver = std::ranges::find(kDrivers, word, &Driver::key);
      if (driver == std::end(kDrivers)) std::abort();
      Card& card = cards.emplace_back(Card{*driver});
      for (std::string value; parts >> word >> value;) change(card, word, value);
      if (card.platform == "rusticl") read_mesas_settings(card);
      platforms.push_back(reinterpret_cast<cl_platform_id>(&card));
    }
  }
};

Machine& machine() {
  static auto* one = new Machine;
  return *one;
}

struct Answer {
  size_t room;
  void* value;
  size_t* size;

  cl_int bytes(const void* data, size_t length) const {
    if (value && room < length) return CL_INVALID_VALUE;
    if (value) std::memcpy(value, data, length);
    if (size) *size = length;
    return CL_SUCCESS;
  }
  cl_int operator()(const std::string& text) const { return bytes(text.c_str(), text.size() + 1); }
  cl_int operator()(const auto& plain) const { return bytes(&plain, sizeof plain); }
};

std::string extensions_of(const Card& card) {
  char real[8192] = {};
  REAL(clGetDeviceInfo)(machine().cpu, CL_DEVICE_EXTENSIONS, sizeof real, real, nullptr);
  std::istringstream words(card.extensions);
  std::string offered;
  for (std::string word; words >> word;) {
    bool needs_compiler = word.ends_with("_subgroups") || word == "cl_khr_fp64";
    if (!needs_compiler || std::strstr(real, (word + " ").c_str())) offered += word + " ";
  }
  return offered;
}

cl_int answer_for_extension(const Card& card, cl_device_info query, Answer answer) {
  auto [bus, device, function] = card.address;
  if (card.offers("cl_khr_pci_bus_info") && query == 0x410F)
    return answer(std::array<cl_uint, 4>{0, bus, device, function});
  if (card.offers("cl_khr_device_uuid") && query == 0x106A)
    return answer(std::array<cl_uint, 4>{0, bus, device, function});
  if (card.offers("cl_intel_subgroups") && query == 0x4108)
    return answer(std::array<size_t, 2>{card.least_subgroup, 32});
  // A feature of OpenCL C 3.0 is a version and a name.
  if (query == 0x106F && extensions_of(card).find("__opencl_c_subgroups") != std::string::npos)
    return answer(std::array<char, 68>{"3.0 __opencl_c_subgroups"});
  if (card.offers("cl_amd_device_attribute_query")) {
    std::array<cl_uchar, 24> topology{1};
    std::ranges::copy(card.address, topology.begin() + 21);
    size_t free = card.memory - std::min(card.memory, card.used + card.held_by_others);
    if (query == 0x4037) return answer(topology);
    if (query == 0x4039) return answer(std::array{free / kKiB, free / kKiB});
  }
  if (card.offers("cl_nv_device_attribute_query")) {
    if (query == 0x4000) return answer(cl_uint{8});  // the compute capability
    if (query == 0x4008) return answer(bus);
    if (query == 0x4009) return answer(device << 3 | function);
  }
  return CL_INVALID_VALUE;
}

}  // namespace

bool Card::offers(const std::string& extension) const {
  return (extensions + " ").find(extension + " ") != std::string::npos;
}

Card* card_of(const void* handle) {
  for (Card& card : machine().cards) {
    if (handle == &card) return &card;
  }
  return nullptr;
}

cl_device_id real_device(cl_device_id device) { return card_of(device) ? machine().cpu : device; }

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* found, cl_uint* count) {
  const auto& all = machine().platforms;
  if (all.empty()) return REAL(clGetPlatformIDs)(room, found, count);
  if (count) *count = all.size();
  std::copy_n(all.begin(), std::min<size_t>(room, all.size()), found);
  return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t room, void* value,
                         size_t* size) {
  Card* card = card_of(platform);
  if (!card) return REAL(clGetPlatformInfo)(platform, query, room, value, size);
  return query == CL_PLATFORM_NAME ? Answer{room, value, size}(card->platform) : CL_INVALID_VALUE;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                      cl_device_id* found, cl_uint* count) {
  if (!card_of(platform)) return REAL(clGetDeviceIDs)(platform, type, room, found, count);
  if (!card_of(platform)->is_listed) return CL_DEVICE_NOT_FOUND;
  if (count) *count = 1;
  if (found) *found = reinterpret_cast<cl_device_id>(platform);
  return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t room, void* value,
                       size_t* size) {
  const Card* card = card_of(device);
  Answer answer{room, value, size};
  switch (card ? query : 0) {
    case 0:
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
      return REAL(clGetDeviceInfo)(real_device(device), query, room, value, size);
    case CL_DEVICE_SINGLE_FP_CONFIG:
      return answer(cl_device_fp_config{CL_FP_INF_NAN} |
                    (card->platform == "rusticl" ? 0 : CL_FP_DENORM) |
                    (card->may_round_division ? CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT : 0));
    case CL_DEVICE_PLATFORM:
      return answer(card);
    case CL_DEVICE_TYPE:
      return answer(cl_device_type{CL_DEVICE_TYPE_GPU});
    case CL_DEVICE_NAME:
      return answer(card->name);
    case CL_DEVICE_VENDOR:
      return answer(card->vendor);
    case CL_DEVICE_VERSION:
      return answer(card->version);
    case CL_DEVICE_OPENCL_C_VERSION:
      return answer(card->language);
    case CL_DRIVER_VERSION:
      return answer(card->driver_version);
    case CL_DEVICE_EXTENSIONS:
      return answer(extensions_of(*card));
    case CL_DEVICE_MAX_COMPUTE_UNITS:
      return answer(static_cast<cl_uint>(card->compute_units));
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return answer(card->items);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return answer(std::array{card->items, card->items, card->items});
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return answer(card->local_memory);
    case CL_DEVICE_MAX_PARAMETER_SIZE:
      return answer(card->arguments);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
      return answer(card->memory);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return answer(card->buffer);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
      return answer(cl_bool{card->shares_host_memory});
  }
  return answer_for_extension(*card, query, answer);
}
