// How a product is cut into work-groups.
#pragma once

#include "engines/variant.h"

namespace ocl {

struct GemmShape {
  int64_t batch, m, n, k;
};

struct GemmTiles {
  int64_t m, n;               // results for one work-group
  int64_t k;                  // the depth of one split
  size_t local_elements = 0;  // for the cpu schedule, which takes them as an argument
};

// Both also define the tile sizes that their kernel needs, and set the variant's group.
GemmTiles cpu_tiles(Variant& variant, GemmShape shape);
GemmTiles gpu_tiles(Variant& variant, GemmShape shape);

}  // namespace ocl
