// How the gpu schedule's tiles load their operands; see kernels/gemm/operands.cl.
#pragma once

#include "engines/matmul/gemm_problem.h"
#include "engines/matmul/matrix.h"

namespace ocl::gemm {

struct Loads {
  enum Bounds { no_image, whole_vectors, run_crosses_edge };

  bool along_depth = false;
  int width = 1, pace = 0;
  Bounds bounds = no_image;

  // For what a work-item holds of so many elements of the next slice, and for finding them.
  int64_t registers(int64_t elements, int64_t element_size) const;

  void define(Variant& variant, const std::string& side) const;

  // A number that tells any two kinds apart.
  int64_t code() const { return ((width * 3 + pace) * 3 + bounds) * 2 + along_depth; }
};

// What a program is specialised for, apart from its tile.
struct Form {
  Loads a, b;
  bool has_tables, pads_depth, result_in_runs;

  void define(Variant& variant) const;
  int64_t code() const {
    return (a.code() * 256 + b.code()) * 8 + has_tables * 4 + pads_depth * 2 + result_in_runs;
  }

  // The instructions that it takes to bring one element of a side, beyond the plainest form's.
  double cost_of(const Loads& loads) const;

  // With single elements, which serve any product.
  static Form narrow();
};

class Forms {
 public:
  // Chooses the widest loads, and fits the call's problem to them: that may pad n and k.
  Forms(Call& call, const matrix::Recipe& recipe);

  // The same call, fitted to the general form.
  Call for_general(Call call) const;

  Form own;
  Form general;  // which many other products have too
};

}  // namespace ocl::gemm
