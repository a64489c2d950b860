// How a device comes by its recipe, for those who report on it.
#pragma once

#include "engines/matmul/matrix.h"

namespace ocl::matrix {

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
