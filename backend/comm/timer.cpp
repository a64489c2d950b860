// DistributedDataParallel times its steps, and warns on every rank if a device has no timer. These
// are the host's times.
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

namespace c10d {
namespace {

class HostTimer final : public Timer {
 public:
  explicit HostTimer(c10::Device) {}

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    std::optional<int64_t> from = getTimestamp(start), to = getTimestamp(end);
    return from && to && *to >= *from ? std::optional(*to - *from) : std::nullopt;
  }
};

C10_REGISTER_TYPED_CLASS(TimerRegistry, c10::kPrivateUse1, HostTimer)

}  // namespace
}  // namespace c10d
