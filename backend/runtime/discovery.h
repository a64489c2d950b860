// Finds this machine's devices, and decides which of them become ocl:0, ocl:1 and so on.
#pragma once

#include <vector>

#include "runtime/properties.h"

namespace ocl {

struct Found {
  cl_device_id id;
  Properties properties;
};

struct Listing {
  // The first `counted` are those that work should be spread over. The others are a card's further
  // drivers, integrated GPUs beside a discrete one, and CPU drivers beside a GPU.
  std::vector<Found> devices;
  size_t counted = 0;
  std::vector<std::string> passed_over;  // a sentence for each device that cannot be used
  std::vector<std::string> advice;       // for each GPU of the machine that is not among them

  std::string what_is_missing() const;  // both of those
};

// Starts OpenCL. Throws, with the cause, unless there is a device to use.
Listing discover();

}  // namespace ocl
