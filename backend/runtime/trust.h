// No result reaches the host until its driver has passed a self-test.
//
// The test of the kernels runs beside the program's own first compiles and launches. Each optional
// feature has a test of its own, which the first kernel that would use it waits for. So no tensor
// is ever spoilt by a feature that is then turned off.
#pragma once

#include "runtime/trial.h"

namespace ocl {

enum class Feature { subgroups, fp64 };

// The name of its test.
const char* name_of(Feature feature);

// Starts the test of the kernels. Throws if the device is known to fail it.
void start_testing(Device& device);

// Waits for that test, and throws unless the device has passed.
void require_trust(Device& device);

// Whether the driver offers the feature, and it works. It warns once of one that does not.
bool passes(Device& device, Feature feature);

// The same without waiting, so that an untested feature counts.
bool is_expected_to_pass(const Device& device, Feature feature);

// Whether the device is known to hang, so that waiting for it may never end.
bool is_hung(const Device& device);

// For those who report. They wait, and throw nothing for a failure.
Verdict verdict_on_kernels(Device& device);
std::optional<Verdict> verdict_on(Device& device, Feature feature);  // none if it is not tested

// While it lives, this thread is the named test: it waits for no verdict, and has no feature but
// the one that it tests.
class UnderTest {
 public:
  explicit UnderTest(const std::string& test);
  UnderTest(const UnderTest&) = delete;
  ~UnderTest();

  static const char* name();  // empty outside a test
};

// Runs a test in this process, for when no child can. engines/self_test/self_test.cpp defines it.
Verdict test_in_this_process(Device& device, const std::string& test);

}  // namespace ocl
