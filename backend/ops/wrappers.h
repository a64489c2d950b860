// What the generated wrappers are made of.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <torch/library.h>

#include "device/fallback.h"
#include "device/guard.h"
#include "engines/elementwise/pointwise.h"

// Named tensors left PyTorch after 2.11, and this parameter with them.
#ifdef OCL_NAMED_TENSORS
#define OCL_AND_NAMES , at::DimnameList
#define OCL_AND_NO_NAMES \
  , {}
#else
#define OCL_AND_NAMES
#define OCL_AND_NO_NAMES
#endif

namespace ocl {

// The usual parameters and results of operators' functions.
using Tensor = const at::Tensor&;
using Optional = const std::optional<at::Tensor>&;
using List = at::IntArrayRef;
using Two = std::tuple<at::Tensor, at::Tensor>;
using Three = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

// As at::native::call_fallback_fn, but compiled once for all operators with the same signature.
template <class Signature>
struct Fallback;

template <class Result, class... Parameters>
struct Fallback<Result(Parameters...)> {
  template <class Parameter>
  using Concrete = typename c10::remove_symint<Parameter>::type;

  C10_NOINLINE static Result call(const char* name, const char* overload,
                                  Concrete<Parameters>... arguments) {
    return c10::impl::BoxedKernelWrapper<Result(Concrete<Parameters>...)>::call(
        c10::BoxedKernel::makeFromFunction<&run_on_cpu>(),
        c10::Dispatcher::singleton().findSchemaOrThrow(name, overload), {}, arguments...);
  }
};

// An operator's function that takes its arguments from a stack, and so can serve many.
using Stack = torch::jit::Stack;
using Op = const c10::OperatorHandle&;
using Boxed = void(Op op, c10::DispatchKeySet keys, Stack* stack);

void run_guarded(Boxed* compute, bool one_device, Op op, c10::DispatchKeySet keys, Stack* stack);

template <Boxed* compute, bool one_device>
void guarded_boxed(Op op, c10::DispatchKeySet keys, Stack* stack) {
  run_guarded(compute, one_device, op, keys, stack);
}

// Runs the function that PyTorch registers for CPU tensors of the same layout on ours. That is
// right where it only checks arguments, calls other operators and calls its tensors' dispatch stub.
Boxed borrow;

// In `code` the arguments are a, b, c and d. Lists that one kernel cannot serve take a loop.
void run_foreach(const char* code, Op op, Stack* stack);

template <const Pointwise& row>
void as_foreach(Op op, c10::DispatchKeySet, Stack* stack) {
  run_foreach(row.code, op, stack);
}

// The coverage report reads the label from the dispatcher. These take functions as values, so that
// boxing is compiled once for each signature.
void serve(torch::Library& library, const char* name, const char* label,
           torch::CppFunction function);

template <class Function>
C10_NOINLINE void serve(torch::Library& library, const char* name, const char* label,
                        Function* function) {
  serve(library, name, label, torch::CppFunction(function));
}

template <Boxed* function>
C10_NOINLINE torch::CppFunction boxed() {
  return torch::CppFunction::makeFromBoxedFunction<function>();
}

enum class Form { functional, inplace, out };

// One output of a structured operator.
struct Output {
  const at::Tensor* given = nullptr;
  at::Tensor own;  // the result, or a stand-in for a given tensor with other strides

  const at::Tensor& get() const { return own.defined() || !given ? own : *given; }
  void prepare(Form form, at::IntArrayRef sizes, at::IntArrayRef strides,
               const at::TensorOptions& options, bool strides_matter);
  void finish() const;
};

// Runs PyTorch's own `Meta` function, which checks the arguments and describes the outputs.
template <class Meta, size_t Count>
class Structured final : public Meta {
 public:
  Structured(Form form, std::array<const at::Tensor*, Count> given) : form_(form) {
    for (size_t i = 0; i < Count; ++i) outputs_[i].given = given[i];
  }

  const at::Tensor& output(size_t index) const { return outputs_[index].get(); }
  at::Tensor take(size_t index) { return std::move(outputs_[index].own); }

  void finish() const {
    for (const Output& output : outputs_) output.finish();
  }

  const at::Tensor& maybe_get_output(int64_t index) override { return output(index); }

  void set_output_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                          at::TensorOptions options OCL_AND_NAMES) override {
    set(index, sizes, strides, options, true);
  }

  void set_output_raw_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                              at::TensorOptions options OCL_AND_NAMES) override {
    set(index, sizes, strides, options, false);
  }

 private:
  void set(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
           const at::TensorOptions& options, bool strides_matter) {
    outputs_[index].prepare(form_, sizes, strides, options, strides_matter);
    if constexpr (std::is_base_of_v<at::TensorIteratorBase, Meta>) {
      Meta::set_output_raw_strided(index, sizes, strides, options OCL_AND_NO_NAMES);
    }
  }

  Form form_;
  std::array<Output, Count> outputs_;
};

// On the current device, without a trip through the dispatcher. No strides means contiguous.
at::Tensor new_tensor(at::IntArrayRef sizes, at::ScalarType dtype, at::IntArrayRef strides = {});

// Serves an out= overload with the functional one's results.
at::Tensor& copy_to_outs(const at::Tensor& result, at::Tensor& out);

template <class... Results, class... Outs>
std::tuple<Outs&...> copy_to_outs(const std::tuple<Results...>& results, Outs&... outs) {
  return std::apply(
      [&](const auto&... result) { return std::tuple<Outs&...>{copy_to_outs(result, outs)...}; },
      results);
}

inline at::OptionalTensorRef tensor_ref(const std::optional<at::Tensor>& tensor) {
  return tensor && tensor->defined() ? at::OptionalTensorRef(*tensor) : at::OptionalTensorRef();
}

inline at::OptionalScalarRef scalar_ref(const std::optional<at::Scalar>& scalar) {
  return scalar ? at::OptionalScalarRef(*scalar) : at::OptionalScalarRef();
}

}  // namespace ocl
