
// What must be over before Python may exit.
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/graph_task.h>

#include <array>
#include <atomic>
#include <thread>

#include "device/streams.h"

namespace ocl {
namespace {

std::array<std::atomic<bool>, 128> has_run_backward{};

// That thread takes its tasks in turn, so this one ends after those before it are dropped.
void run_empty_backward(c10::DeviceIndex index) {
  try {
    at::Tensor leaf = at::empty({0}, at::Device(kDeviceType, index)).requires_grad_();
    torch::autograd::grad({leaf.view({0})}, {leaf}, {leaf.detach()});
  } catch (const std::exception&) {
    // A device that has failed has told the program so already.
  }
}

}  // namespace

void note_backward_pass(c10::DeviceIndex index) {
  if (!has_run_backward[index] && torch::autograd::get_current_graph_task_id() >= 0)
    has_run_backward[index] = true;
}

// A new thread holds nothing of Python's for the pass to keep, so dropping this one takes no GIL.
void wait_for_autograd() {
  for (size_t index = 0; index < has_run_backward.size(); ++index) {
    if (has_run_backward[index]) std::thread(run_empty_backward, index).join();
  }
}

}  // namespace ocl
