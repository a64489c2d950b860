#include "runtime/settings.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "runtime/os.h"

namespace ocl {
namespace {

void check_choice(const char* variable, const std::string& value,
                  std::initializer_list<std::string_view> choices) {
  TORCH_CHECK_VALUE(std::ranges::find(choices, value) != choices.end(), variable, " is '",
                    setting(variable), "', but the valid values are: ", c10::Join(", ", choices));
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = std::tolower(static_cast<unsigned char>(letter));
  return result;
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view blank(" \t\r\n\0", 5);
  size_t first = text.find_first_not_of(blank);
  if (first == text.npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(blank) - first + 1));
}

std::string setting(const char* variable) { return trimmed(os::variable(variable)); }

std::string setting_path(const char* variable) {
  std::string path = setting(variable), home = os::home_folder();
  bool at_home = !path.empty() && !home.empty() && *os::path_of(path).begin() == "~";
  return at_home ? home + path.substr(1) : path;
}

uint32_t setting_number(const char* variable, uint32_t usual, const char* valid) {
  std::string text = setting(variable);
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), usual);
  TORCH_CHECK_VALUE(text.empty() || (error == std::errc() && !*end), variable, " is '", text,
                    "', but the valid values are ", valid);
  return usual;
}

std::vector<std::string> setting_list(const char* variable) {
  std::vector<std::string> items;
  std::istringstream text(lowercase(setting(variable)));
  for (std::string item; std::getline(text, item, ',');) {
    if (!trimmed(item).empty()) items.push_back(trimmed(item));
  }
  return items;
}

std::string setting_choice(const char* variable, std::initializer_list<std::string_view> choices) {
  std::string value = lowercase(setting(variable));
  if (value.empty()) return std::string(*choices.begin());
  check_choice(variable, value, choices);
  return value;
}

std::vector<std::string> setting_choices(const char* variable,
                                         std::initializer_list<std::string_view> choices) {
  std::vector<std::string> values = setting_list(variable);
  for (const std::string& value : values) check_choice(variable, value, choices);
  return values;
}

const char* out_of_memory() {
  return trimmed(setting("TORCH_OCL_SHIM")) == "1" ? "CUDA out of memory. "
                                                   : "OpenCL out of memory. ";
}

std::optional<std::string> visible_devices() {
  constexpr std::string_view kStart = "CUDA_VISIBLE_DEVICES=";
  if (setting("TORCH_OCL_SHIM") != "1") return std::nullopt;
  for (const std::string& variable : os::environment()) {
    if (variable.starts_with(kStart)) return trimmed(variable.substr(kStart.size()));
  }
  return std::nullopt;
}

}  // namespace ocl
