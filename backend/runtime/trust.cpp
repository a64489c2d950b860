#include "runtime/trust.h"

#include "runtime/advice.h"

namespace ocl {
namespace {

thread_local const char* test_of_thread = "";

// How one test of one device stands in this process.
class Standing {
 public:
  static Standing& of_kernels(const Device& device) { return of(device, 0); }
  static Standing& of(const Device& device, Feature feature) {
    return of(device, 1 + static_cast<int>(feature));
  }

  // Returns whether the verdict should be waited for at once. If an earlier run never got one, the
  // kernels beside the test may have ended that run.
  bool start(const Device& device, const char* test) {
    std::call_once(started_, [&] { has_past_ = trial_.emplace(device, test).has_past(); });
    return has_past_;
  }

  const Verdict& verdict(Device& device, const char* test) {
    if (known()) return verdict_;
    api();  // refuses a forked process, whose child this is not
    start(device, test);
    std::lock_guard lock(deciding_);
    if (known()) return verdict_;
    verdict_ = trial_->verdict();
    if (verdict_.kind == Verdict::undecided) {
      verdict_ = test_in_this_process(device, test);
      store_verdict(device, test, verdict_);
    }
    // A lack of memory may pass, and until then nothing is trusted.
    TORCH_CHECK(verdict_.kind != Verdict::undecided, device.label, " cannot be used yet, as ",
                verdict_.reason, ".");
    is_known_ = true;
    return verdict_;
  }

  const Verdict* known() const { return is_known_ ? &verdict_ : nullptr; }

  // What the cache held when it was first asked.
  const std::optional<Verdict>& at_first(const Device& device, const char* test) {
    std::call_once(recalled_, [&] { stored_ = stored_verdict(device, test); });
    return stored_;
  }

  std::atomic<bool> warned = false;

 private:
  static Standing& of(const Device& device, int test) {
    constexpr int kTests = 3;
    static auto* all = new Standing[kTests * count_devices_here().listed];
    return all[kTests * device.index + test];
  }

  std::once_flag started_, recalled_;
  std::optional<Verdict> stored_;
  std::mutex deciding_;
  std::optional<Trial> trial_;
  bool has_past_ = false;
  std::atomic<bool> is_known_ = false;
  Verdict verdict_{Verdict::undecided};
};

bool is_exempt() { return skips_trials() || *test_of_thread; }

bool is_offered(const Device& device, Feature feature) {
  return feature == Feature::fp64 ? device.properties.has_fp64 : device.properties.has_subgroups;
}

}  // namespace

const char* name_of(Feature feature) { return feature == Feature::fp64 ? "fp64" : "subgroups"; }

void start_testing(Device& device) {
  if (!is_exempt() && Standing::of_kernels(device).start(device, kKernelsTest))
    require_trust(device);
}

void require_trust(Device& device) {
  if (is_exempt()) return;
  const Verdict& verdict = Standing::of_kernels(device).verdict(device, kKernelsTest);
  const Properties& p = device.properties;
  if (verdict.kind == Verdict::unbuilt) device.check_room_to_compile();
  TORCH_CHECK(verdict.kind == Verdict::passed, device.label, " is refused, since its driver (",
              p.platform, " ", p.driver_version,
              ") failed the self-test even without optional features: ", verdict.reason,
              ". It needs a newer driver, or another. ", advice_for(p),
              " `python -m torch_ocl info --retest` runs the test again, and lists the other "
              "devices that TORCH_OCL_DEVICES can choose.");
}

bool passes(Device& device, Feature feature) {
  if (!is_offered(device, feature)) return false;
  if (*test_of_thread) return test_of_thread == std::string_view(name_of(feature));
  if (skips_trials()) return true;
  require_trust(device);
  Standing& standing = Standing::of(device, feature);
  const Verdict& verdict = standing.verdict(device, name_of(feature));
  if (verdict.kind == Verdict::passed) return true;
  if (!standing.warned.exchange(true)) {
    TORCH_WARN(device.label, " runs without ", name_of(feature),
               ", which failed the self-test: ", verdict.reason,
               ". Please report this with the output of `python -m torch_ocl info`. "
               "TORCH_OCL_DISABLE=",
               name_of(feature), " does the same without this warning.");
  }
  return false;
}

bool is_expected_to_pass(const Device& device, Feature feature) {
  if (!is_offered(device, feature)) return false;
  Standing& standing = Standing::of(device, feature);
  const Verdict* verdict = standing.known();
  const std::optional<Verdict>& stored = standing.at_first(device, name_of(feature));
  if (!verdict && stored && is_final(*stored, name_of(feature))) verdict = &*stored;
  return skips_trials() || !verdict || verdict->kind == Verdict::passed;
}

bool is_hung(const Device& device) {
  const Verdict* verdict = Standing::of_kernels(device).known();
  return verdict && verdict->kind == Verdict::hung;
}

Verdict verdict_on_kernels(Device& device) {
  if (skips_trials()) return {Verdict::undecided, "it was skipped"};
  return Standing::of_kernels(device).verdict(device, kKernelsTest);
}

std::optional<Verdict> verdict_on(Device& device, Feature feature) {
  if (!is_offered(device, feature) || verdict_on_kernels(device).kind != Verdict::passed)
    return std::nullopt;
  return Standing::of(device, feature).verdict(device, name_of(feature));
}

UnderTest::UnderTest(const std::string& test) { test_of_thread = test.c_str(); }
UnderTest::~UnderTest() { test_of_thread = ""; }
const char* UnderTest::name() { return test_of_thread; }

}  // namespace ocl
