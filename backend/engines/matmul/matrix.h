// The matrix primitive of the gpu schedule, as the host sees it; see kernels/matrix/unit.cl.
#pragma once

#include <span>

#include "launch/variant.h"

namespace ocl::matrix {

struct Recipe {
  std::string_view name, file;
  int wave, step, unit_columns, chunk, pad;
  int left, right;  // the registers that a lane needs for one fragment
  double speed;     // a lane's multiply-adds in the time of one other vector instruction
  bool emulated = false;

  bool is_portable() const { return chunk == 1; }
  bool uses_matrix_units() const { return step == 16; }
  bool serves(at::ScalarType dtype) const;

  // The elements in the widest load of an operand.
  int widest_load() const { return is_portable() ? 4 : 8; }

  // The local memory that one slice of an operand takes.
  int64_t staged_bytes(int64_t outers, int64_t depth, at::ScalarType dtype) const;

  // The local memory that the device leaves for slices, in a work-group of this size.
  int64_t room(const Device& device, int64_t group) const;

  // The 32-bit registers that a work-item may use, if it asks for many.
  int register_limit(const Device& device) const;

  // Whether so many waves can lie side by side; see kernels/matrix/xmx.cl.
  bool allows_column_waves(int64_t count) const { return name != "xmx8" || count % 2 == 0; }

  // Defines the recipe's macros, and returns the files that make a program with `kernel_file`.
  std::string define(Variant& variant, std::string_view kernel_file) const;

  // What a tuning key ends with.
  std::string key_suffix() const { return is_portable() ? "" : " " + std::string(name); }
};

// The portable one first.
std::span<const Recipe> recipes();

// The recipe that the current device uses for this dtype.
Recipe recipe_for(at::ScalarType dtype);

// Calls `compute` with that recipe. If a kernel of it does not build, calls `compute` again with
// the portable one.
void with_recipe(at::ScalarType dtype, c10::function_ref<void(const Recipe&)> compute);

// Has the device use the portable recipe for this dtype from now on.
void refuse(Device& device, at::ScalarType dtype, const std::string& reason);

// The recipe for the device's hardware, untested.
const Recipe& offered_by(const Device& device);

struct Choice {
  Recipe recipe;
  std::string refusal;  // why the hardware's recipe is not used, if that is the case
};

// What recipe_for() gives, but with the reason in place of a warning.
Choice choice_for(at::ScalarType dtype);

// With false, a kernel that does not build is an error, and its recipe stays in use. The tuner
// needs that, as it tries tiles that nothing else would.
void set_refusal_on_failure(bool wanted);

}  // namespace ocl::matrix
