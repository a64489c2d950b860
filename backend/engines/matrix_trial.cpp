#include "engines/matrix_trial.h"

#include <c10/util/hash.h>

#include <cstring>

#include "runtime/disk_cache.h"
#include "runtime/os.h"
#include "runtime/settings.h"
#include "runtime/sources.h"

namespace ocl::matrix {
namespace {

constexpr std::chrono::seconds kPatience{180};  // for one step, which builds a few kernels
constexpr size_t kLongestReason = 300;

Verdict parse(std::string_view line) {
  return {static_cast<Verdict::Kind>(line[0]), std::string(line.substr(1))};
}

Verdict ask_child(const Device& device, std::vector<std::string> task) {
  task.insert(task.begin(), {std::to_string(device.index), fingerprint(device)});
  os::ChildResult child = os::run_child("try_recipe", std::move(task), kPatience);
  if (!child.problem.empty())
    return {Verdict::undecided, "its self-test could not start (" + child.problem + ")"};
  std::string answer = trimmed(child.answer);
  if (answer.empty()) return {Verdict::undecided, "its self-test could not open the device"};
  Verdict last = parse(answer.substr(answer.rfind('\n') + 1));
  if (last.kind != Verdict::busy) return last;
  if (child.timed_out)
    return {Verdict::busy, c10::str(last.reason, " took more than ", kPatience.count(), " s")};
  // LLVM ends on an error by abort() or by exit().
  if (child.ended_itself) return {Verdict::failed, "the driver crashed on " + last.reason};
  return {Verdict::undecided, "its self-test was killed during " + last.reason};
}

}  // namespace

Verdict self_test(const Device& device, const Recipe& recipe, at::ScalarType dtype) {
  std::string dtype_name(c10::getDtypeNames(dtype).first);
  std::string key = c10::str("matrix verdict ", recipe.name, " ", dtype_name, fingerprint(device));
  if (auto known = load_binary(key); known && !known->empty()) return parse(*known);
  if (os::has_terminal()) {
    std::fputs(c10::str("\ntorch-ocl: testing the matrix recipe ", recipe.name, " for ", dtype_name,
                        " on ", device.label, "\n")
                   .c_str(),
               stderr);
  }
  Verdict verdict = ask_child(device, {"test", dtype_name});
  if (verdict.kind == Verdict::passed || verdict.kind == Verdict::failed)
    store_binary(key, static_cast<char>(verdict.kind) + verdict.reason);
  return verdict;
}

Verdict trial_build(const Device& device, const KernelRequest& request) {
  return ask_child(device, {"build", std::string(request.file), std::string(request.name),
                            std::string(request.defines), c10::str(request.many_registers)});
}

std::string fingerprint(const Device& device) {
  static const std::string sources = [] {
    std::string all;
    for (const SourceFile& file : source_files()) all.append(file.name).append(file.text);
    return c10::sha1(all).str();
  }();
  const Properties& p = device.properties;
  // The variable makes AMD's driver compile for another size of wave.
  return c10::sha1(c10::str(p.platform, "\n", p.name, "\n", p.version, "\n", p.driver_version, "\n",
                            p.compute_units, " ", p.has_fp16, p.has_subgroups,
                            p.may_use_matrix_units, setting("GPU_ENABLE_WAVE32_MODE"), sources))
      .str();
}

std::string why_not_built(const c10::Error& error) {
  // The log's first error, or else the start of the message.
  std::string text = error.what_without_backtrace();
  size_t found = text.find("error");
  size_t start = found == text.npos ? 0 : text.rfind('\n', found) + 1;
  size_t length = std::min(text.find('\n', start) - start, kLongestReason);
  return "a kernel did not build (" + text.substr(start, length) + ")";
}

}  // namespace ocl::matrix
