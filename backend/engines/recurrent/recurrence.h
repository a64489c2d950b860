// One direction of one recurrent layer, over a whole packed sequence, in a launch for each step.
#pragma once

#include "launch/variant.h"

namespace ocl {

// Tensors with a row for each token are in the order of a PackedSequence.
struct Recurrence {
  enum Kind { lstm, gru, tanh, relu } kind;
  std::vector<int64_t> counts;  // of each step's samples, which never rise and are not zero
  bool reversed = false;

  int64_t gates() const { return kind == lstm ? 4 : kind == gru ? 3 : 1; }

  // Only an LSTM has `c`. The rows are the hidden states, or the input's part of the gates.
  struct Values {
    at::Tensor rows, h, c;
  };

  // The bias may be undefined. If `saved` is given, it is set to what backward() needs.
  Values forward(const Values& input, const at::Tensor& weight, const at::Tensor& bias,
                 at::Tensor* saved) const;

  struct Gradients {
    Values input;
    at::Tensor hidden, old;  // each token's gradient of the hidden product, and that one's operand
  };
  Gradients backward(const Values& grads, const at::Tensor& weight, const at::Tensor& saved) const;
};

}  // namespace ocl
