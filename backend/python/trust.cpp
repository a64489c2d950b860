// The self-tests and the guard bytes, for the commands that report on a driver.

#include "runtime/trust.h"
#include "device/guard_bytes.h"
#include "python/bindings.h"

namespace {

// By test, the reason for its failure, which is empty for a pass. A feature is left out unless the
// driver offers it and has passed the first test.
std::vector<std::pair<std::string, std::string>> failures_of(int index) {
  ocl::Device& device = ocl::device(index);
  std::vector<std::pair<std::string, std::string>> failures;
  if (ocl::skips_trials()) return failures;
  auto add = [&](const char* test, const ocl::Verdict& verdict) {
    failures.emplace_back(test, verdict.kind == ocl::Verdict::passed ? "" : verdict.reason);
  };
  add(ocl::kKernelsTest, verdict_on_kernels(device));
  for (ocl::Feature feature : {ocl::Feature::subgroups, ocl::Feature::fp64}) {
    if (auto verdict = verdict_on(device, feature)) add(name_of(feature), *verdict);
  }
  return failures;
}

bool flushes_denormals(int index) {
  ocl::Device& device = ocl::device(index);
  return !device.properties.has_denormals ||
         verdict_on_kernels(device).reason == ocl::kFlushesDenormals;
}

}  // namespace

void bind_trust(py::module_& module) {
  module.def("skip_matrix_self_test", ocl::skip_trials);
  module.def("doubt_stored_failures", ocl::doubt_stored_failures);
  def_unlocked(module, "self_test_failures", failures_of);
  def_unlocked(module, "flushes_denormals", flushes_denormals);
  def_unlocked(module, "require_trust", [](int index) { require_trust(ocl::device(index)); });
  def_unlocked(module, "has_fp64",
               [](int index) { return passes(ocl::device(index), ocl::Feature::fp64); });
  def_unlocked(module, "self_test_here", [](int index, const std::string& test) {
    ocl::Verdict verdict = test_in_this_process(ocl::device(index), test);
    return verdict.kind == ocl::Verdict::passed ? "" : verdict.reason;
  });
  module.def("use_guard_bytes", ocl::guard_bytes::turn);
  def_unlocked(module, "find_overrun", ocl::guard_bytes::find_overrun);
}
