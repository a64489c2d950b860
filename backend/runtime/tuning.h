// Choices among tile sizes and algorithms, which `python -m torch_ocl tune` can overrule.
#pragma once

#include <filesystem>
#include <map>

#include "runtime/device.h"

namespace ocl {

// The index of the option that is tuned for `key`, or else `usual`. Options are stored by name,
// so one that a release no longer offers falls back to the usual.
size_t choose(const Device& device, const std::string& key, const std::vector<std::string>& options,
              size_t usual);

// Part of a key: "<=a", "<=b" or ">b" for the bounds {a, b}.
std::string size_class(int64_t size, std::initializer_list<int64_t> bounds);

// An option's name: the sizes, joined by "x".
std::string size_name(std::initializer_list<int64_t> sizes);

// Whether something is trying options in turn, as take_choices() shows, or is testing the driver.
// Each call then runs the very plan and program that choose() gives.
bool is_choosing_by_hand();

// Whether plans may be tuned that give other bits, as under torch.compile's "max-autotune".
std::atomic<bool>& free_tuning();

// What follows serves the tuner.
using Tuning = std::map<std::string, std::string>;

std::filesystem::path tuning_path(const Device& device);
Tuning current_tuning(const Device& device);
void set_tuning(const Device& device, Tuning tuning);
void save_tuning(const Device& device);

// The options of each key that was asked for since the last call, with the usual one first.
// Nothing is recorded before the first call, or after the next function.
std::map<std::string, std::vector<std::string>> take_choices();
void stop_taking_choices();

}  // namespace ocl
