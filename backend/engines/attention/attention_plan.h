// How the gpu schedule's attention kernels cut their work; see kernels/attention/stream.cl.
#pragma once

#include "engines/matmul/matrix.h"

namespace ocl::attention {

enum class Pass { forward, query_gradient, key_gradient };

// All that a plan depends on, besides the device and the recipe.
struct Needs {
  Pass pass;
  at::ScalarType dtype;
  int64_t width, value_width, load_width;
  int64_t most_own;       // a work-group with more tokens of its own would be idle for the rest
  int64_t most_streamed;  // the same for a turn
  bool biased, dropout, general, has_mods;
  int64_t largest_group;
  bool for_keys = true, for_values = true;  // which of its two results the keys' pass gives

  auto operator<=>(const Needs&) const = default;

  // The widths of the rows that the pass scores, and of those that it gathers.
  c10::SmallVector<int64_t, 2> scored() const;
  c10::SmallVector<int64_t, 2> gathered() const;
};

// Where a work-group keeps its own tokens' rows.
enum class Home { registers, local_memory, global_memory };

// Each of these is a macro of the kernels.
struct Plan {
  int64_t group, row_waves, column_units, own, stream, parts;
  bool chained, parks;
  Home home;
  int64_t score_slice, gather_slice, buffers;

  int64_t registers;  // an estimate, for a work-item
  double cost;        // an estimate, in vector instructions for each query and key

  // Plans that agree in this add in the same order.
  int64_t order() const { return (2 * stream + parks) * 64 + row_waves; }

  std::string name() const;
  void define(Variant& variant, const Needs& needs) const;
};

// A few plans that suit the current device, the best first. There may be none.
const std::vector<Plan>& plans_for(const Needs& needs, const matrix::Recipe& recipe);

}  // namespace ocl::attention
