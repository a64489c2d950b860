#include "device/graph.h"

#include <c10/core/DeviceGuard.h>

#include <fstream>

#include "device/block_pool.h"
#include "device/generator.h"
#include "device/streams.h"

#if __has_include(<ATen/core/GraphImplInterface.h>)
#include <ATen/core/GraphImplInterface.h>
#define OCL_HAS_GRAPH_INTERFACE
#endif

namespace ocl {
namespace {

// Lets an error name the operator that the user called, at no cost outside a capture.
at::CallbackHandle watch_operators() {
  struct Outermost : at::ObserverContext {
    ~Outermost() override { outermost_operator.clear(); }
  };
  auto enter = [](const at::RecordFunction& op) -> std::unique_ptr<at::ObserverContext> {
    if (!outermost_operator.empty()) return nullptr;
    outermost_operator = op.name();
    return std::make_unique<Outermost>();
  };
  return at::addGlobalCallback(
      at::RecordFunctionCallback(enter).scopes({at::RecordScope::FUNCTION}));
}

}  // namespace

c10::MempoolId_t new_graph_pool() {
  static std::atomic<c10::CaptureId_t> last = 0;
  return {0, ++last};
}

void Graph::capture_begin(c10::MempoolId_t pool) {
  TORCH_CHECK(!recording_,
              "This graph already holds a capture. Call reset(), or make a new graph.");
  default_generator(-1);  // or the capture would miss its being seeded
  recording_ = Recording::begin(current_queue(current_device()));
  pool_ = pool.second ? pool : new_graph_pool();
  BlockPool::of(recording_->device).serve(*recording_, pool_.second);
  watcher_ = watch_operators();
}

void Graph::capture_end() {
  TORCH_CHECK(watcher_, "This graph is not being captured: capture_begin() comes first");
  at::removeCallback(std::exchange(watcher_, 0));
  recording_->end();
  was_refused_ = recording_->was_refused();
}

void Graph::check_captured(const char* action) const {
  TORCH_CHECK(recording_ && !watcher_, "Cannot ", action, " a graph before its capture has ended");
}

void Graph::replay() {
  check_captured("replay");
  c10::DeviceGuard guard({kDeviceType, static_cast<c10::DeviceIndex>(recording_->device.index)});
  recording_->replay(current_queue(current_device()));
}

void Graph::reset() {
  if (!recording_ || in_bad_fork()) return;
  if (watcher_) capture_end();
  BlockPool::of(recording_->device).dismiss(*recording_);
  recording_.reset();
}

c10::MempoolId_t Graph::pool() const {
  TORCH_CHECK(recording_, "A graph has no memory pool before its capture");
  return pool_;
}

void Graph::debug_dump(const std::string& path) const {
  check_captured("describe");
  TORCH_CHECK(std::ofstream(os::path_of(path)) << recording_->describe() << std::flush,
              "Cannot write ", path);
}

}  // namespace ocl

#ifdef OCL_HAS_GRAPH_INTERFACE
namespace at {
namespace {

// Every capture mode acts alike: only work on a captured stream is restricted.
struct OclGraph final : GraphImplInterface {
  explicit OclGraph(const GraphImplArgs&) {}
  void capture_begin(MempoolId_t pool, GraphCaptureMode) override { graph.capture_begin(pool); }
  void capture_end() override { graph.capture_end(); }
  void instantiate() override {}  // the first replay does what there is to do
  void replay() override { graph.replay(); }
  void reset() override { graph.reset(); }
  MempoolId_t pool() const override { return graph.pool(); }
  void enable_debug_mode() override {}  // a dump needs nothing more
  void debug_dump(const std::string& path) override { graph.debug_dump(path); }

  ocl::Graph graph;
};

}  // namespace

REGISTER_GRAPH_IMPL(OCL, OclGraph)

}  // namespace at
#endif
