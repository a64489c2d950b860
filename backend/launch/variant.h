// One specialisation of a kernel file: its arithmetic type, dtypes and macros. Launches it on the
// current stream with tensors as arguments.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <bit>

#include "device/streams.h"
#include "device/unsupported.h"
#include "kernels/arguments.h"
#include "runtime/launch.h"

namespace ocl {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t step) { return ceil_div(a, step) * step; }
constexpr int64_t power_of_two_from(int64_t a) { return std::bit_ceil<uint64_t>(a); }

// A size for a kernel's 32-bit index. Larger ones are Unsupported.
int32_t to_int32(int64_t size);

// The type that kernels compute a dtype's values in.
at::ScalarType math_type(at::ScalarType dtype);

// What kernels call a dtype, such as f16. Throws Unsupported.
std::string_view short_name(at::ScalarType dtype);

// A dtype that moves another's bits unchanged: an integer, or for complex128 itself.
at::ScalarType bits_type(at::ScalarType dtype);

// A number's bits as a value of math_type(dtype), in the low bytes.
int64_t number_bits(const at::Scalar& number, at::ScalarType dtype);

// The same for any dtype: only complex128 needs the second word.
std::array<int64_t, 2> number_words(const at::Scalar& number, at::ScalarType dtype);

// Throws Unsupported for any dtype but float16, bfloat16, float32 and float64.
at::ScalarType floating(at::ScalarType dtype);

bool on_cpu_schedule();

// Of the current device. The first call may wait for a self-test.
bool has_fp64();

// The most bytes that a tensor of an operator's own may take.
int64_t workspace_cap();

// For an operator that cannot work in parts. Throws Unsupported if no buffer holds so many bytes.
void need_workspace(int64_t bytes);

// What a read of global memory counts as in a launch's work, where a multiply-add is 1.
constexpr double kWorkPerLoad = 16;

// What a multiply-add in this arithmetic type counts as. Most GPUs have a sixteenth of their rate
// in float64, or less.
inline double work_of_one(at::ScalarType math) {
  return (c10::toRealValueType(math) == at::kDouble ? 16 : 1) * (at::isComplexType(math) ? 4 : 1);
}

// An argument for a kernel that reports bad indices.
struct Faults {};

// An argument for a kernel that draws random numbers: the next subsequence of the generator, or of
// the default one. It takes none unless `wanted`.
struct Draw {
  std::optional<at::Generator> generator = {};
  bool wanted = true;
};

// An argument that gives a kernel so many elements of local memory, of its arithmetic type.
struct Local {
  size_t elements;
};

class Variant;

// An argument that stands for several, and passes them itself.
template <class Argument>
concept Several = requires(const Argument& argument, const Variant& variant, Launch& call) {
  argument.pass(variant, call);
};

class Variant {
 public:
  // Takes the device's schedule: vectors of 8 in groups of one, or of 4 in full groups.
  explicit Variant(at::ScalarType dtype) : Variant(dtype, /*takes_complex=*/false) {}

  // For a kernel with only the gpu schedule, whose work-items compute single elements.
  static Variant scalar(at::ScalarType dtype) { return Variant(dtype).as_scalar(); }

  // The same two for kernels that also serve complex dtypes, through kernels/common/number.cl.
  // A complex vector has one lane.
  static Variant any(at::ScalarType dtype) { return {dtype, /*takes_complex=*/true}; }
  static Variant any_scalar(at::ScalarType dtype) { return any(dtype).as_scalar(); }

  // Defines `macro` as a dtype's short name. The constructor defines T and MATH.
  Variant& type(std::string_view macro, at::ScalarType dtype);
  Variant& set(std::string_view macro, std::string_view value);
  Variant& set(std::string_view macro, int64_t value) { return set(macro, std::to_string(value)); }

  // Defines BODY, an engine's code, which also labels the kernel in a profile.
  Variant& body(std::string code) { return set("BODY", body_ = std::move(code)); }

  // See runtime/quirks.h. The macro lets tools that read a program's source see the wish.
  Variant& want_many_registers(bool wanted) {
    return set("MANY_REGISTERS", many_registers_ = wanted);
  }

  // A dtype's short name, whose accessors the program then has. Throws Unsupported.
  std::string_view use(at::ScalarType dtype);

  // A driver may allow a kernel a smaller work-group than the device's, which shows only once it is
  // built. So whatever depends on group() goes in `plan`, which is then called again with half the
  // group. Up to its last launch, it must change nothing that it reads.
  void fit(c10::function_ref<void()> plan);
  int group() const;

  // Under the cpu schedule, takes vectors of 16 where one register holds so many.
  void widen_vectors() {
    if (cpu_schedule && math == at::kFloat && device.properties.float_lanes >= 16) lanes = 16;
  }

  void limit_group(int most) { group_ = std::min(group_, most); }

  // For a caller that makes another choice of its own when it catches Oversized.
  void fix_group(int size) { group_ = size, fitting_ = true; }

  // Takes the gpu schedule's groups, on any device.
  void use_groups() { cpu_schedule = false, group_ = device.group_size; }

  // The size of a team (kernels/common/team.cl) for rows of this length.
  int32_t team_for(int64_t length, int64_t rows) const;

  // `file` may name several, separated by spaces, which are joined in that order.
  Kernel& kernel(std::string_view file, std::string_view name, std::string_view generated = {});

  // Launches at least `items` work-items. A tensor becomes a buffer and an offset, a Scalar takes
  // the arithmetic type, and anything else is passed as it is.
  template <class... Arguments>
  void launch(std::string_view file, std::string_view name, int64_t items,
              const Arguments&... arguments) {
    if (items == 0) return;
    fit([&] {
      Launch call(kernel(file, name));
      (pass(call, arguments), ...);
      call.submit(current_queue(device), ceil_div(items, group_), group_, weighted(work));
    });
  }

  // Some operations of its arithmetic type, as a launch's work.
  double weighted(double operations) const { return operations * work_of_one(math); }

  // What launch() does with each argument, and what Python's launches do.
  void pass(Launch& call, const at::Tensor& tensor) const;
  void pass(Launch& call, const std::optional<at::Tensor>& tensor) const;
  void pass(Launch& call, const at::Scalar& number) const;
  void pass(Launch& call, Faults) const { call.faults(); }
  void pass(Launch& call, const Draw& draw) const;
  void pass(Launch& call, Local memory) const {
    call.bytes(nullptr, memory.elements * c10::elementSize(math));
  }
  void pass(Launch& call, std::string_view bytes) const { call.bytes(bytes.data(), bytes.size()); }
  void pass(Launch& call, bool flag) const { pass(call, int32_t{flag}); }
  void pass(Launch& call, double number) const { pass(call, at::Scalar(number)); }
  void pass(Launch& call, const Several auto& several) const { several.pass(*this, call); }

  template <class Plain>
    requires(std::is_trivially_copyable_v<Plain> && !Several<Plain>)
  void pass(Launch& call, const Plain& value) const {
    call.bytes(&value, sizeof value);
  }

  Device& device;
  const at::ScalarType math;
  bool cpu_schedule;
  int lanes;
  double work = 0;                // of a heavy launch; see Launch::submit
  bool offsets_in_bytes = false;  // for a user's kernel, whose pointers may have any type
  bool is_risky = false;          // see KernelRequest, for this and the next
  c10::function_ref<Substitute()> make_substitute;

 private:
  Variant(at::ScalarType dtype, bool takes_complex);
  Variant&& as_scalar() &&;

  int group_;
  bool fitting_ = false, many_registers_ = false;
  std::string_view dtype_name_;
  std::string defines_, body_;
  uint64_t used_ = 0;
};

}  // namespace ocl
