// A child of runtime/compilers.cpp. Its arguments are a device's index, and the key that an empty
// source has there. A request is a kernel's name, the options and the source, on a line each but
// for the last. An answer is the letter of a Verdict, and then the binary or the reason.
#include "runtime/build.h"
#include "runtime/disk_cache.h"
#include "runtime/trial.h"

namespace ocl {
namespace {

std::string compile(Device& device, const std::string& request) {
  size_t first = request.find('\n'), second = request.find('\n', first + 1);
  Source source{request.substr(0, first), request.substr(second + 1),
                request.substr(first + 1, second - first - 1)};
  auto turn = turn_to_compile(device, source);
  // Another process may have compiled it while the request waited.
  if (auto binary = load_binary(source.key(device))) return *binary;
  Handle<cl_program> program = from_source(device, source);
  Handle<cl_kernel> kernel = kernel_of(device, program.get(), source.name);
  std::string binary = binary_of(program.get());
  if (!binary.empty()) store_binary(source.key(device), binary);
  return binary;
}

std::string answer_to(Device& device, const std::string& request) {
  try {
    return char(Verdict::passed) + (request.empty() ? "" : compile(device, request));
  } catch (const c10::OutOfMemoryError&) {
    return {Verdict::undecided};
  } catch (const c10::Error& error) {
    return char(Verdict::unbuilt) + std::string(error.what_without_backtrace());
  }
}

}  // namespace
}  // namespace ocl

int main(int count, char** arguments) try {
  using namespace ocl;
  os::work_undisturbed();
  Device& own = device(std::stoi(arguments[1]));
  // The parent's environment may have changed since it listed its devices.
  if (Source().key(own) != arguments[2]) os::end_now(1);
  own.context();
  while (std::optional<std::string> request = os::next_request())
    os::answer_parent(os::framed(answer_to(own, *request)));
  os::end_now(0);
} catch (const std::exception&) {
  ocl::os::end_now(1);
}
