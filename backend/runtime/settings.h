// The TORCH_OCL_* environment variables. Case and surrounding spaces never matter in a choice.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ocl {

std::string lowercase(std::string_view text);
std::string trimmed(std::string_view text);

// The variable's value, or an empty string.
std::string setting(const char* variable);

// A leading ~ is the home folder, since not every way to set a variable passes a shell.
std::string setting_path(const char* variable);

// A whole number, or `usual` when the variable is unset. `valid` describes those in an error.
uint32_t setting_number(const char* variable, uint32_t usual, const char* valid);

// Its comma-separated items, in lower case.
std::vector<std::string> setting_list(const char* variable);

// One of `choices`, the first when the variable is unset. Anything else is an error.
std::string setting_choice(const char* variable, std::initializer_list<std::string_view> choices);

// Any number of `choices`, separated by commas.
std::vector<std::string> setting_choices(const char* variable,
                                         std::initializer_list<std::string_view> choices);

// How every shortage's message starts. Batch-size finders look for CUDA's words.
const char* out_of_memory();

// CUDA_VISIBLE_DEVICES, if it is set and the CUDA shim is enabled.
std::optional<std::string> visible_devices();

}  // namespace ocl
