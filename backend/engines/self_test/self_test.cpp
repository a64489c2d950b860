#include "engines/self_test/self_test.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/tensor.h>
#include <c10/core/AutogradState.h>
#include <c10/core/StreamGuard.h>

#include <future>
#include <iomanip>

#include "engines/matmul/matrix.h"
#include "runtime/backlog.h"
#include "runtime/build_guard.h"
#include "runtime/trust.h"

namespace ocl {
namespace self_test {
namespace {

using Tensors = std::vector<at::Tensor>;

// `compute` serves the host and the device alike.
struct Case {
  const char* name;
  Tensors inputs;
  Tensors (*compute)(const Tensors&);
  double tolerance = 0;  // a share of the largest result; with none, even a zero's sign counts
};

class Inputs {
 public:
  // Their sums and products are exact in any order. None is zero, so no product is a negative zero.
  at::Tensor whole(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat, int64_t most = 8) {
    return at::randint(-most, most, shape, generator_, at::kLong).mul(2).add(1).to(dtype);
  }

  at::Tensor normal(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat, double scale = 1) {
    return at::randn(shape, generator_, at::kFloat).mul(scale).to(dtype);
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(/*seed_val=*/0);
};

// See kernels/self_test.cl.
Tensors exchange(const Tensors& t) {
  constexpr int64_t kPeriod = 7;
  if (t[0].is_cpu()) return {t[0].add(at::arange(t[0].numel()).remainder(kPeriod))};
  at::Tensor out = at::empty_like(t[0]);
  Variant variant = Variant::scalar(at::kFloat);
  variant.work = 4 * budget_of(variant.device.properties);  // so that it goes in pieces
  variant.launch("self_test.cl", "exchange", out.numel(), Extent(kPeriod), out, t[0], at::Tensor());
  return {out};
}

Case exchange_case(Inputs& make) {
  int64_t items = 4 * current_device().properties.cores * current_device().group_size;
  return {"an exchange between work-items", {make.whole({items}, at::kFloat, 4096)}, exchange};
}

Case softmax_case(Inputs& make) {
  return {"a softmax",
          {make.normal({3, 1031})},
          [](const Tensors& t) { return Tensors{t[0].softmax(1)}; },
          2e-5};
}

Tensors product(const Tensors& t) { return {at::addmm(t[0], t[1], t[2].t())}; }
Tensors quotients(const Tensors& t) { return {t[0].div(t[1])}; }

// Few programs, as a first run waits for them, and mostly those that it needs anyway.
std::vector<Case> of_kernels(Inputs make) {
  at::Tensor halves = at::arange(-32768, 32768, at::kShort).view(at::kHalf);
  at::Tensor wide = halves.to(at::kFloat), between = wide.div(2).add(wide.roll(1).div(2));
  at::Tensor edges = at::tensor({0.f, -0.f, 1.5f, -3e38f, INFINITY, -INFINITY}).repeat(7);
  at::Tensor divisors = at::arange(1, 201, at::kFloat).repeat(200);
  return {
      exchange_case(make),
      {"a sum of two tensors",
       {make.whole({1031}), make.whole({1031})},
       [](const Tensors& t) { return Tensors{t[0].add(t[1], 3)}; }},
      {"a ragged product", {make.whole({45}), make.whole({37, 53}), make.whole({45, 53})}, product},
      {"a convolution",
       {make.whole({2, 5, 11, 13}), make.whole({19, 5, 3, 3})},
       [](const Tensors& t) { return Tensors{at::conv2d(t[0], t[1], {}, 2, 1)}; }},
      {"the sums of long rows",
       {make.whole({3, 5003})},
       [](const Tensors& t) { return Tensors{t[0].sum(1)}; }},
      softmax_case(make),
      {"a cast of every float16",
       {halves, between},
       [](const Tensors& t) { return Tensors{t[0].to(at::kFloat), t[1].to(at::kHalf)}; }},
      {"copysign",
       {edges.where(at::arange(edges.numel()).remainder(5).ne(0), NAN), edges.flip(0).roll(2)},
       [](const Tensors& t) { return Tensors{t[0].copysign(t[1])}; }},
      {"a division with whole quotients",
       {divisors.mul(make.whole({40000}, at::kFloat, 500)), divisors},
       quotients},
      {"a division of int64",
       {make.whole({131}, at::kLong, int64_t{1} << 60),
        make.whole({131}, at::kLong, int64_t{1} << 33)},
       [](const Tensors& t) { return Tensors{t[0].floor_divide(t[1])}; }},
      {"a sort",
       {make.whole({2, 700}, at::kFloat, 200)},
       [](const Tensors& t) {
         auto [values, indices] = t[0].sort(/*stable=*/true, -1, false);
         return Tensors{values, indices};
       }},
  };
}

std::vector<Case> of_fp64(Inputs make) {
  auto large = [&](at::IntArrayRef shape) { return make.whole(shape, at::kDouble, 1 << 20); };
  at::Tensor divisors = large({1031});
  return {{"a division in float64", {divisors.mul(large({1031})), divisors}, quotients},
          {"a product in float64", {large({45}), large({37, 53}), large({45, 53})}, product}};
}

Tensors attention_and_gradients(const Tensors& t) {
  for (int i = 0; i < 3; ++i) t[i].requires_grad_();
  at::Tensor out = at::scaled_dot_product_attention(t[0], t[1], t[2], {}, 0, /*is_causal=*/true);
  out.backward(t[3]);
  return {out.detach(), t[0].grad(), t[1].grad(), t[2].grad()};
}

// The first has wide loads, and enough tiles that a GPU takes large ones. The others are ragged.
std::vector<Case> of_recipe(Inputs make, at::ScalarType dtype) {
  double last_place = dtype == at::kHalf ? 0x1p-10 : 0x1p-7;
  auto normal = [&](at::IntArrayRef shape, double scale = 1) {
    return make.normal(shape, dtype, scale);
  };
  auto transposed = [](const Tensors& t) { return Tensors{t[0].mT().matmul(t[1])}; };
  std::vector<int64_t> heads{1, 2, 83, 64};
  // Small gradients are denormal in float16, and some matrix units take those for zero.
  return {
      {"a product",
       {normal({1032}), normal({1048, 136}), normal({1032, 136})},
       product,
       2 * last_place},
      {"a transposed product",
       {normal({2, 53, 77}), normal({2, 53, 45})},
       transposed,
       2 * last_place},
      {"a product of tiny numbers",
       {normal({2, 53, 77}, 0x1p-18), normal({2, 53, 45}, 0x1p10)},
       transposed,
       2 * last_place},
      {"attention",
       {normal(heads), normal(heads), normal(heads), normal(heads)},
       attention_and_gradients,
       4 * last_place},
  };
}

// Empty if the result is right.
std::string difference(const Case& test, at::Tensor got, at::Tensor want) {
  got = got.flatten().to(want.scalar_type()), want = want.flatten();
  at::Tensor right = test.tolerance ? got.sub(want).abs().le(want.abs().max().mul(test.tolerance))
                                    : got.eq(want)
                                          .logical_and(got.signbit().eq(want.signbit()))
                                          .logical_or(got.isnan().logical_and(want.isnan()));
  at::Tensor wrong = right.logical_not().nonzero();
  if (!wrong.numel()) return {};
  int64_t first = wrong[0].item<int64_t>();
  std::ostringstream text;
  text << test.name << " gave a wrong number, " << std::setprecision(9) << got[first].item<double>()
       << " for " << want[first].item<double>();
  return text.str();
}

// Calls `compute` on the inputs' copies on the device, and brings its results back. `step` says
// where it stands if it throws.
Tensors on_device(const Case& test, Verdict& step, Progress progress) {
  auto turn_to = [&](Verdict::Kind kind) { progress(step = {kind, test.name}); };
  auto handler = [&](BuildGuard::Build build) {
    current_queue(current_device()).synchronize();
    turn_to(Verdict::compiling);
    build();
    turn_to(Verdict::running);
  };
  BuildGuard guard(handler);
  turn_to(Verdict::running);
  Tensors inputs;
  for (const at::Tensor& input : test.inputs)
    inputs.push_back(input.to(at::Device(kDeviceType, current_device().index)));
  Tensors results = test.compute(inputs);
  for (at::Tensor& result : results) result = result.cpu();
  turn_to(Verdict::compiling);
  return results;
}

Verdict judge(const Case& test, Progress progress) {
  Verdict step{Verdict::running};
  Tensors results;
  try {
    results = on_device(test, step, progress);
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error& error) {
    if (step.kind == Verdict::compiling)
      return {Verdict::unbuilt,
              why_not_built(error.what_without_backtrace()) + " for " + test.name};
    std::string text = error.what_without_backtrace();
    return {Verdict::failed,
            c10::str(test.name, " ended in an error (", text.substr(0, text.find(". ")), ")")};
  }
  Tensors inputs = test.inputs;
  for (at::Tensor& input : inputs) input = test.tolerance ? input.to(at::kFloat) : input;
  Tensors wanted = test.compute(inputs);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::string wrong = difference(test, results[i], wanted[i]); !wrong.empty())
      return {Verdict::failed, wrong};
  }
  return {Verdict::passed};
}

// It is no fault, but `info` shows it, and a driver's own word may be wrong.
bool flushes_denormals(Progress progress) {
  Case tiny{"a sum of denormals", {at::tensor({1e-40f, 1e-40f})}, [](const Tensors& t) {
              return Tensors{t[0].add(t[0], 3)};
            }};
  Verdict step{Verdict::running};
  return !on_device(tiny, step, progress)[0].view(at::kInt).any().item<bool>();
}

Verdict run(const std::string& test, Progress progress) {
  UnderTest testing(test);
  // The guards belong to this thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  std::optional<at::ScalarType> half;
  if (test.ends_with("float16")) half = test.ends_with("bfloat16") ? at::kBFloat16 : at::kHalf;
  Inputs make;
  std::vector<Case> cases = half                   ? of_recipe(make, *half)
                            : test == kKernelsTest ? of_kernels(make)
                            : test == name_of(Feature::fp64)
                                ? of_fp64(make)
                                : std::vector{exchange_case(make), softmax_case(make)};
  for (const Case& each : cases) {
    Verdict verdict = judge(each, progress);
    // The portable recipe takes over from one that does not build, and would pass in its place.
    if (std::string refusal = half ? matrix::choice_for(*half).refusal : ""; !refusal.empty())
      return {Verdict::unbuilt, refusal};
    if (verdict.kind != Verdict::passed) return verdict;
  }
  return {Verdict::passed,
          test == kKernelsTest && flushes_denormals(progress) ? kFlushesDenormals : ""};
}

}  // namespace
}  // namespace self_test

Verdict run_self_test(const std::string& test, Progress progress) {
  try {
    return self_test::run(test, progress);
  } catch (const c10::Error& error) {
    return could_not_run(error.what_without_backtrace());
  }
}

// A new thread has none of the program's modes, and its own stream none of the program's faults.
Verdict test_in_this_process(Device& device, const std::string& test) {
  backlog::settle(device);
  auto run = [&] {
    c10::StreamGuard stream(c10::Stream(c10::Stream::UNSAFE, c10::Device(kDeviceType, device.index),
                                        Queue::kForSelfTest));
    return run_self_test(test, [](const Verdict&) {});
  };
  return std::async(std::launch::async, run).get();
}

}  // namespace ocl
