// The child of runtime/trial.cpp. Its arguments are a device's index, fingerprint and schedule, and
// then a test's name.
#include <ATen/Parallel.h>
#include <c10/core/DeviceGuard.h>

#include <thread>

#include "engines/self_test/self_test.h"
#include "launch/variant.h"
#include "runtime/disk_cache.h"
#include "runtime/tuning.h"

namespace ocl {
namespace {

constexpr std::chrono::milliseconds kTick{100};
constexpr std::chrono::seconds kLongestRun{60};  // of one case's kernels, which take milliseconds

// Tells the parent each step, and ends this process if the kernels hang or the parent is gone.
//
// While kernels run, the cache says so. A hang or a reset may take both processes, and whoever then
// finds that entry does not try again. So no other end may come at such a time.
class Reporter {
 public:
  Reporter() { std::thread(&Reporter::watch, this).detach(); }

  void keep_record(const Device& device, const std::string& test) {
    std::lock_guard lock(mutex_);
    device_ = &device, test_ = test;
  }

  void say(const Verdict& step) {
    std::lock_guard lock(mutex_);
    if (device_)
      store_verdict(*device_, test_,
                    step.kind == Verdict::compiling ? Verdict{Verdict::undecided} : step);
    os::answer_parent(step.line() + "\n");
    step_ = step, ticks_ = 0;
  }

  [[noreturn]] void finish(const Verdict& verdict) {
    mutex_.lock();
    say(verdict);
    os::end_now(0);
  }

 private:
  // Ticks are counted, so that time spent suspended does not count.
  void watch() {
    for (;; std::this_thread::sleep_for(kTick)) {
      std::lock_guard lock(mutex_);
      if (step_.kind != Verdict::running) {
        if (!os::is_parent_listening()) os::end_now(0);
      } else if (++ticks_ * kTick > kLongestRun) {
        finish({Verdict::hung, "the device hung on " + step_.reason});
      }
    }
  }

  std::recursive_mutex mutex_;
  const Device* device_ = nullptr;
  std::string test_;
  Verdict step_{Verdict::undecided};
  int ticks_ = 0;
};

Verdict test(Device& device, const std::string& name, Reporter& reporter) {
  // Processes that start together test once, and one's reset is not laid at another's door.
  reporter.say(could_not_run("another process is testing a driver"));
  static auto turn =
      cache_directory().empty() ? nullptr : os::lock_file(cache_directory() / "self-test.lock");
  reporter.keep_record(device, name);
  if (std::optional<Verdict> past = stored_verdict(device, name)) {
    if (is_final(*past, name)) return *past;
    if (past->kind == Verdict::running)
      return {Verdict::hung,
              "the device hung or was reset on " + past->reason + ", in an earlier run"};
  }
  device.context();
  at::set_num_threads(1);
  set_tuning(device, {});
  return run_self_test(name, [&](const Verdict& step) { reporter.say(step); });
}

Verdict serve(const std::vector<std::string>& arguments, Reporter& reporter) {
  c10::DeviceIndex index = std::stoi(arguments.at(0));
  // The parent's environment may have changed since it listed its devices.
  TORCH_CHECK(fingerprint(device(index)) == arguments.at(1),
              "the devices, their settings or the library have changed since this program began");
  c10::DeviceGuard guard({kDeviceType, index});
  return test(device(index), arguments.at(3), reporter);
}

}  // namespace
}  // namespace ocl

int main(int count, char** given) {
  using namespace ocl;
  os::work_undisturbed();
  std::vector<std::string> arguments(given + 1, given + count);
  os::set_variable("TORCH_OCL_SCHEDULE", arguments.at(2).c_str(), /*overwrite=*/true);
  os::unset_variable("TORCH_OCL_EMULATE_MATRIX");
  os::unset_variable("TORCH_OCL_DISABLE");  // the parent asks only for what it wants
  // The CPU would agree with itself.
  os::set_variable("TORCH_OCL_FALLBACK", "error", /*overwrite=*/true);
  skip_trials();
  count_devices_here();  // which changes the environment, and so comes before any thread
  Reporter reporter;
  try {
    reporter.finish(serve(arguments, reporter));
  } catch (const c10::Error& error) {
    reporter.finish(could_not_run(error.what_without_backtrace()));
  } catch (const std::exception& error) {
    reporter.finish(could_not_run(error.what()));
  }
}
