// Gives torch.profiler the device's kernels and copies.
#define USE_KINETO
#define FMT_HEADER_ONLY
#include <libkineto.h>
#include <output_base.h>
#if __has_include(<torch/csrc/profiler/standalone/privateuse1_profiler.h>)
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>
#endif

#include "runtime/queue.h"
#include "runtime/trace.h"

namespace ocl {
namespace {

using namespace libkineto;

class Session final : public IActivityProfilerSession {
 public:
  ~Session() override { trace::recording = false; }

  void start() override {
    trace::take();  // whatever an abandoned session left
    trace::recording = true;
  }

  void stop() override {
    trace::recording = false;
    drain_all_queues();
    spans_ = trace::take();
  }

  void pushCorrelationId(uint64_t id) override { trace::causes.push_back(id); }

  void popCorrelationId() override {
    if (!trace::causes.empty()) trace::causes.pop_back();
  }

  void processTrace(ActivityLogger& logger) override {
    processTrace(logger, [](int32_t) { return nullptr; }, 0, 0);
  }

  void processTrace(ActivityLogger& logger, getLinkedActivityCallback operator_of, int64_t,
                    int64_t) override {
    std::set<std::pair<int, int>> lanes;
    for (const trace::Span& span : spans_) {
      auto type = span.is_copy ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL;
      buffer_->emplace_activity(buffer_->span, type, span.name);
      GenericTraceActivity& activity = *buffer_->activities.back();
      activity.startTime = span.start, activity.endTime = span.end;
      activity.device = span.device, activity.resource = span.stream;
      activity.id = buffer_->activities.size();
      activity.linked = span.cause ? operator_of(span.cause) : nullptr;
      activity.addMetadata("device", span.device), activity.addMetadata("stream", span.stream);
      if (lanes.emplace(span.device, span.stream).second) {
        logger.handleDeviceInfo(
            {span.device, kAfterTheHost + span.device, "OpenCL", device(span.device).label},
            span.start);
        logger.handleResourceInfo(
            {span.stream, span.stream, span.device, "stream " + std::to_string(span.stream)},
            span.start);
      }
      logger.handleGenericActivity(activity);
    }
  }

  std::vector<std::string> errors() override { return {}; }
  std::unique_ptr<DeviceInfo> getDeviceInfo() override { return nullptr; }
  std::vector<ResourceInfo> getResourceInfos() override { return {}; }
  std::unique_ptr<CpuTraceBuffer> getTraceBuffer() override { return std::move(buffer_); }

 private:
  static constexpr int64_t kAfterTheHost = 5'000'000;  // lanes are sorted by process number

  std::vector<trace::Span> spans_;
  std::unique_ptr<CpuTraceBuffer> buffer_ = std::make_unique<CpuTraceBuffer>();
};

struct Profiler final : IActivityProfiler {
  using Types = std::set<ActivityType>;

  const std::string& name() const override { return name_; }
  const Types& availableActivities() const override { return types_; }

  std::unique_ptr<IActivityProfilerSession> configure(const Types& wanted, const Config&) override {
    return wanted.contains(ActivityType::CONCURRENT_KERNEL) ? std::make_unique<Session>() : nullptr;
  }

  std::unique_ptr<IActivityProfilerSession> configure(int64_t, int64_t, const Types& wanted,
                                                      const Config& config) override {
    return configure(wanted, config);
  }

  const std::string name_ = "torch-ocl";
  const Types types_{ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY};
};

#ifdef REGISTER_PRIVATEUSE1_PROFILER
REGISTER_PRIVATEUSE1_PROFILER(Profiler);
#else  // torch 2.11
const bool registered =
    (libkineto::api().registerProfilerFactory([] { return std::make_unique<Profiler>(); }), true);
#endif

}  // namespace
}  // namespace ocl
