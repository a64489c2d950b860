// Tests of a driver in a child process, programs/try_recipe.cpp, where a crash does no harm.
#pragma once

#include <c10/util/Exception.h>

#include "runtime/device.h"
#include "runtime/os.h"

namespace ocl {

// How a test stands. The child answers with a line for each step, and its last line counts.
struct Verdict {
  enum Kind : char {
    passed = 'P',
    failed = 'F',   // a wrong number, or a crash or an error while kernels ran
    hung = 'H',     // or the test and its parent were both lost while kernels ran
    unbuilt = 'N',  // the compiler refused a kernel, or crashed on it
    undecided = 'U',
    // These two are steps, which `reason` names.
    compiling = 'C',
    running = 'R',
  } kind;
  std::string reason = {};  // a clause

  static Verdict parse(std::string_view line);
  std::string line() const;
};

// The test that every device must pass. The others are of features that it can do without.
constexpr char kKernelsTest[] = "kernels";
// What a pass of that test may have as its reason.
constexpr char kFlushesDenormals[] = "denormals are flushed";

// A digest of the device, its driver and the kernels' sources.
std::string fingerprint(const Device& device);

// The cache holds how each test stands, for as long as the fingerprint stays the same.
std::optional<Verdict> stored_verdict(const Device& device, const std::string& test);
void store_verdict(const Device& device, const std::string& test, const Verdict& verdict);

// Whether there is no need to run the test again.
bool is_final(const Verdict& verdict, const std::string& test);

// One test on its way to a verdict.
class Trial {
 public:
  // Starts the child, unless the verdict is in the cache.
  Trial(const Device& device, std::string test);

  // Whether verdict() has an answer in the cache, or an earlier run never got one.
  bool has_past() const { return past_.has_value(); }

  Verdict verdict();

 private:
  const Device& device_;
  const std::string test_;
  std::optional<Verdict> past_;
  os::Child child_;
};

Verdict could_not_run(std::string_view why);

// The reason to give for the message of an error from a build.
std::string why_not_built(const std::string& text);

// Trusts every device and feature untested. This is for drivers that only compile.
void skip_trials();
bool skips_trials();

// Has this process run again the tests that did not pass in another.
void doubt_stored_failures();

}  // namespace ocl
