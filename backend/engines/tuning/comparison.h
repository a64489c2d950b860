// Compares a new plan's results with a trusted one's, on the device, and never waits for it.
#pragma once

#include "launch/variant.h"

namespace ocl {

// With the results' sizes, strides and alignment, and full of NaN.
std::vector<at::Tensor> room_like(at::TensorList results);

// It must live until it has an outcome.
class Comparison {
 public:
  Comparison(at::TensorList got, at::TensorList wanted, bool is_exact);

  // `blank` results are all zeros or not finite, and prove nothing.
  enum Outcome { unknown, agree, differ, blank };
  Outcome outcome() const;

 private:
  std::vector<double> tolerances_;
  std::vector<float> figures_;  // for each result, the largest gap and one over the largest value
  std::optional<Event> read_;
};

}  // namespace ocl
