// Capture and replay, with a private memory pool. It also backs torch.accelerator.Graph.
#pragma once

#include <ATen/record_function.h>
#include <c10/core/Allocator.h>

#include "runtime/recording.h"

namespace ocl {

// Names a pool that several graphs can share.
c10::MempoolId_t new_graph_pool();

class Graph {
 public:
  ~Graph() { reset(); }

  // On the current stream. A pool of {0, 0} asks for a new one.
  void capture_begin(c10::MempoolId_t pool);
  void capture_end();

  // On the current stream of the device that was captured.
  void replay();

  // Whether the last capture met something that no graph can replay. It outlasts reset().
  bool was_refused() const { return was_refused_; }

  void reset();
  c10::MempoolId_t pool() const;
  void debug_dump(const std::string& path) const;

 private:
  void check_captured(const char* action) const;

  std::shared_ptr<Recording> recording_;
  c10::MempoolId_t pool_;
  bool was_refused_ = false;
  at::CallbackHandle watcher_ = 0;  // only while capturing
};

}  // namespace ocl
