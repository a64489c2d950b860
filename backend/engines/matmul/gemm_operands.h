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

struct Operands {
  // Chooses the widest loads, and fits the call's problem to them: that may pad n and k.
  Operands(Call& call, const matrix::Recipe& recipe);

  Loads a, b;
  bool result_in_runs;
};

}  // namespace ocl::gemm
