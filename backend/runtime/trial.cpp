#include "runtime/trial.h"

#include <c10/util/hash.h>

#include <algorithm>

#include "runtime/disk_cache.h"
#include "runtime/settings.h"
#include "runtime/sources.h"

namespace ocl {
namespace {

constexpr std::chrono::seconds kLongestStep{180};
constexpr size_t kLongestReason = 300;

std::atomic<bool> skipping = false, doubting = false;

std::string verdict_key(const Device& device, const std::string& test) {
  return c10::str("verdict on ", test, " ", fingerprint(device));
}

// Turns how the child ended into a verdict.
Verdict outcome_of(const os::Child& wait) {
  os::ChildResult child = wait(kLongestStep);
  if (!child.problem.empty())
    return {Verdict::undecided, "its self-test could not start (" + child.problem + ")"};
  std::string answer = trimmed(child.answer);
  if (answer.empty()) return {Verdict::undecided, "its self-test could not open the device"};
  Verdict last = Verdict::parse(answer.substr(answer.rfind('\n') + 1));
  if (last.kind != Verdict::compiling && last.kind != Verdict::running) return last;
  if (child.timed_out)
    return {Verdict::hung, c10::str(last.reason, " took more than ", kLongestStep.count(), " s")};
  if (!child.ended_itself)
    return {Verdict::undecided, "its self-test was killed during " + last.reason};
  // LLVM ends on an error by abort() or by exit().
  return {last.kind == Verdict::compiling ? Verdict::unbuilt : Verdict::failed,
          "the driver crashed on " + last.reason};
}

}  // namespace

Verdict Verdict::parse(std::string_view line) {
  return {static_cast<Kind>(line[0]), std::string(line.substr(1))};
}

std::string Verdict::line() const {
  std::string text = static_cast<char>(kind) + reason;
  std::ranges::replace(text, '\n', ' ');
  return text;
}

std::string fingerprint(const Device& device) {
  // Every run needs it, and SHA-1 would take milliseconds over so much text.
  static const size_t sources = [] {
    size_t all = 0;
    for (const SourceFile& file : source_files())
      all = c10::hash_combine(all, std::hash<std::string_view>()(file.text));
    return all;
  }();
  const Properties& p = device.properties;
  // The variable makes AMD's driver compile for another size of wave.
  return c10::sha1(c10::str(p.platform, "\n", p.name, "\n", p.version, "\n", p.driver_version, "\n",
                            p.compute_units, " ", device.group_size, " ", p.local_memory_size, " ",
                            p.schedule == Schedule::gpu, setting("GPU_ENABLE_WAVE32_MODE"), " ",
                            sources))
      .str();
}

std::optional<Verdict> stored_verdict(const Device& device, const std::string& test) {
  std::optional<std::string> line = load_binary(verdict_key(device, test));
  if (!line || line->empty()) return std::nullopt;
  return Verdict::parse(*line);
}

void store_verdict(const Device& device, const std::string& test, const Verdict& verdict) {
  store_binary(verdict_key(device, test), verdict.line());
}

bool is_final(const Verdict& verdict, const std::string& test) {
  // A full disk fails a build too. A device that is refused anyway loses nothing by another try.
  if (verdict.kind == Verdict::unbuilt) return test != kKernelsTest;
  return verdict.kind == Verdict::passed || verdict.kind == Verdict::failed ||
         verdict.kind == Verdict::hung;
}

Trial::Trial(const Device& device, std::string test)
    : device_(device), test_(std::move(test)), past_(stored_verdict(device, test_)) {
  bool is_doubted = doubting && past_ && past_->kind != Verdict::passed;
  if (past_ && is_final(*past_, test_) && !is_doubted) return;
  if (!past_ || is_doubted) store_verdict(device, test_, {Verdict::undecided});
  child_ = os::start_child("try_recipe",
                           {std::to_string(device.index), fingerprint(device),
                            device.properties.schedule == Schedule::gpu ? "gpu" : "cpu", test_});
}

Verdict Trial::verdict() {
  if (!child_) return *past_;
  if (os::has_terminal()) {
    std::fputs(c10::str("\ntorch-ocl: testing ", test_, " on ", device_.label, "\n").c_str(),
               stderr);
  }
  past_ = outcome_of(std::exchange(child_, nullptr));
  // The child stores its own verdicts, but not how it died. Another's may have come meanwhile.
  std::optional<Verdict> stored = stored_verdict(device_, test_);
  if (!stored || !is_final(*stored, test_)) store_verdict(device_, test_, *past_);
  return *past_;
}

Verdict could_not_run(std::string_view why) {
  return {Verdict::undecided, c10::str("its self-test could not run (", why, ")")};
}

std::string why_not_built(const std::string& text) {
  // The log's first error, or else the start of the message.
  size_t found = text.find("error");
  size_t start = found == text.npos ? 0 : text.rfind('\n', found) + 1;
  size_t length = std::min(text.find('\n', start) - start, kLongestReason);
  return "a kernel did not build (" + text.substr(start, length) + ")";
}

void skip_trials() { skipping = true; }
bool skips_trials() { return skipping; }
void doubt_stored_failures() { doubting = true; }

}  // namespace ocl
