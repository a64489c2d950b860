// Runs an engine's fastest plan, and finds out which that is while the program runs. See
// docs/tuning.md.
#pragma once

#include "launch/variant.h"

namespace ocl {

// The ways to compute one call.
struct Contest {
  struct Plan {
    std::string name;
    int64_t family = 0;      // plans of one family add in the same order, and so give the same bits
    bool is_hopeful = true;  // or else only `python -m torch_ocl tune` tries it
  };

  std::string key;                      // of the class of calls, for choose() in runtime/tuning.h
  c10::SmallVector<int64_t, 24> shape;  // all else that tells calls apart
  double work = 0;                      // in multiply-adds, or zero if it must not be run twice
  std::vector<Plan> plans;              // the likeliest first
  size_t usual = 0;

  // Exactly the elements that the call writes.
  using Results = c10::function_ref<std::vector<at::Tensor>()>;
  // Computes them by a plan. It writes into `others` in their place, if it is given those.
  using Compute = c10::function_ref<void(size_t plan, at::TensorList others)>;

  void run(Results results, Compute compute) const;

  // Adds a tensor's dtype, sizes, strides and alignment to the shape.
  void note(const at::Tensor& tensor);
};

// The call's own tensor, or the one that takes its place.
inline const at::Tensor& result_or_other(const at::Tensor& own, at::TensorList others, size_t i) {
  return others.empty() ? own : others[i];
}

// Drops the current device's winners, here and in the cache.
void forget_winners();

// For each shape whose winner is not the usual plan, its name.
std::map<std::string, std::string> winners();

}  // namespace ocl
