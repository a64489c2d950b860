// The child of engines/matrix_trial.cpp. Its arguments are a device's index and fingerprint, and
// then `test DTYPE` or `build FILE KERNEL DEFINES MANY_REGISTERS`.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include "engines/matrix_choice.h"
#include "engines/matrix_trial.h"
#include "runtime/os.h"
#include "runtime/tuning.h"

namespace ocl::matrix {
namespace {

using Tensors = std::vector<at::Tensor>;

struct Case {
  const char* name;
  std::vector<std::vector<int64_t>> shapes;
  double roundings;  // the largest error, in last places of the result's largest element
  Tensors (*compute)(const Tensors&);
};

Tensors attention_and_gradients(const Tensors& t) {
  for (int i = 0; i < 3; ++i) t[i].requires_grad_();
  at::Tensor out = at::scaled_dot_product_attention(t[0], t[1], t[2], {}, 0, /*is_causal=*/true);
  out.backward(t[3]);
  return {out.detach(), t[0].grad(), t[1].grad(), t[2].grad()};
}

// The first has wide loads, and enough tiles that a GPU takes large ones. The others are ragged.
const Case kCases[] = {
    {"a product",
     {{1032}, {1048, 136}, {1032, 136}},
     2,
     [](const Tensors& t) { return Tensors{at::addmm(t[0], t[1], t[2].t())}; }},
    {"a transposed product",
     {{2, 53, 77}, {2, 53, 45}},
     2,
     [](const Tensors& t) { return Tensors{at::matmul(t[0].mT(), t[1])}; }},
    {"attention", {4, {1, 2, 83, 64}}, 4, attention_and_gradients},
};

void say(const Verdict& verdict) {
  std::string line = static_cast<char>(verdict.kind) + verdict.reason;
  std::ranges::replace(line, '\n', ' ');
  os::answer_parent(line + "\n");
}

Verdict run(const Case& test, at::ScalarType dtype) {
  at::Generator generator = at::detail::createCPUGenerator(/*seed_val=*/0);
  Tensors on_host, on_device;
  for (const auto& shape : test.shapes) {
    at::Tensor input = at::randn(shape, generator).to(dtype);
    on_host.push_back(input.to(at::kFloat));
    on_device.push_back(input.to(at::Device(kDeviceType, current_device().index)));
  }
  Tensors wanted = test.compute(on_host);
  say({Verdict::busy, test.name});
  Tensors results = test.compute(on_device);
  if (Choice choice = choice_for(dtype); !choice.refusal.empty())
    return {Verdict::failed, choice.refusal};
  double last_place = dtype == at::kHalf ? 0x1p-10 : 0x1p-7;
  for (size_t i = 0; i < wanted.size(); ++i) {
    at::Tensor errors = results[i].cpu().to(at::kFloat).sub(wanted[i]).abs();
    double error = errors.max().item<double>() / wanted[i].abs().max().item<double>();
    if (!(error <= test.roundings * last_place)) {
      return {Verdict::failed,
              c10::str(test.name, " gave a wrong number, off by ", error, " of the largest")};
    }
  }
  return {Verdict::passed};
}

Verdict test(at::ScalarType dtype) {
  at::set_num_threads(1);
  skip_self_test();
  set_tuning(current_device(), {});
  for (const Case& test : kCases) {
    if (Verdict verdict = run(test, dtype); verdict.kind != Verdict::passed) return verdict;
  }
  return {Verdict::passed};
}

Verdict build(const KernelRequest& request) {
  say({Verdict::busy, c10::str("the kernel ", request.name)});
  try {
    Kernel::get(current_device(), request);
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error& error) {
    return {Verdict::failed, why_not_built(error)};
  }
  return {Verdict::passed};
}

Verdict serve(const std::vector<std::string>& arguments) {
  c10::DeviceIndex index = std::stoi(arguments.at(0));
  // The parent's environment may have changed since it listed its devices.
  TORCH_CHECK(fingerprint(device(index)) == arguments.at(1),
              "the devices, their settings or the library have changed since this program began");
  c10::DeviceGuard guard({kDeviceType, index});
  current_device().context();
  if (arguments.at(2) == "build")
    return build({arguments.at(3), arguments.at(4), arguments.at(5), arguments.at(6) == "1"});
  return test(arguments.at(3) == "float16" ? at::kHalf : at::kBFloat16);
}

}  // namespace
}  // namespace ocl::matrix

int main(int count, char** arguments) {
  using namespace ocl::matrix;
  ocl::os::end_quietly_with_parent();
  ocl::os::set_variable("TORCH_OCL_SCHEDULE", "gpu", /*overwrite=*/true);
  ocl::os::set_variable("TORCH_OCL_EMULATE_MATRIX", "", /*overwrite=*/true);
  // The CPU would agree with itself.
  ocl::os::set_variable("TORCH_OCL_FALLBACK", "error", /*overwrite=*/true);
  auto give_up = [](const char* why) {
    say({Verdict::undecided, c10::str("its self-test could not run (", why, ")")});
  };
  try {
    say(serve({arguments + 1, arguments + count}));
  } catch (const c10::Error& error) {
    give_up(error.what_without_backtrace());
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  std::_Exit(0);  // some drivers are slow to unload
}
