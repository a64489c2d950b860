// What the two halves of the stand-in loader share; see identity.cpp.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include "drivers.h"

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

// A driver's one device. Its address is the handle of both the platform and the device.
struct Card : Driver {
  uint64_t every_kernels_items = 0, local_factor = 1, held_by_others = 0, least_subgroup = 8;
  uint64_t used = 0;  // of its memory
  bool is_listed = true;

  bool offers(const std::string& extension) const;
};

// Null for a handle of the real loader's.
Card* card_of(const void* handle);

// The source, with float32's divisions and square roots a little off unless ROUNDED is defined.
std::string with_rough_division(const std::string& source);

// The CPU driver's, for a card's handle.
cl_device_id real_device(cl_device_id device);
