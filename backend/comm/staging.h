// Moves a collective's tensors through pinned memory a chunk at a time, so that the device's copies
// of the last chunk and the next overlap the network's work on this one.
#pragma once

#include "comm/worker.h"

namespace ocl::comm {

// Slices of several tensors, side by side in host memory.
struct Packed {
  at::Tensor whole;
  Tensors parts;
  std::vector<int64_t> sizes;
};

struct Transfer {
  // A chunk is the same range of each. An undefined output is a part that this rank drops.
  Tensors inputs, outputs;
  // Starts the collective on one chunk.
  std::function<c10::intrusive_ptr<c10d::Work>(Packed& in, Packed& out)> exchange;
  // What every rank must agree on: the most tensors that one has, and the longest's bytes.
  int64_t width = 1, longest = -1;
  bool in_place = false;  // then `out` is `in`, or the other way round if there are no inputs
  at::ScalarType carrier = at::kByte;  // the dtype in which the values are reduced, or bytes
};

// On the current stream, which the caller then waits for.
void stage(const Transfer& transfer);

// A tensor's elements in order, as bytes; a copy if need be.
at::Tensor as_bytes(const at::Tensor& tensor);

// Writes bytes on the host into a tensor of any layout.
void fill_from_bytes(const at::Tensor& tensor, const at::Tensor& bytes);

at::Tensor host_bytes(int64_t count, at::Device for_device);

}  // namespace ocl::comm
