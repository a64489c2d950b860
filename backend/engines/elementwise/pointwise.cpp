#include "engines/elementwise/pointwise.h"

#include <ATen/ops/imag.h>
#include <c10/core/DynamicCast.h>

#include <cstring>
#include <map>
#include <sstream>

#include "launch/plan.h"

namespace ocl {
namespace {

// Programs come in two ranks, so that the usual one passes few bytes.
constexpr int kUsualRank = 6, kHighestRank = 16;
constexpr int kMostOperands = 12;
// Elements for one work-item of the cpu schedule.
constexpr int64_t kCpuRun = 16384;

// Everything that a compiled kernel depends on.
struct Signature {
  const Pointwise* op;
  int device, rank;
  at::ScalarType compute;
  std::array<at::ScalarType, kMostOperands> operands;

  auto operator<=>(const Signature&) const = default;
};

const char* code_for(const Pointwise& op, at::ScalarType dtype) {
  if (at::isComplexType(dtype)) {
    if (!op.complex && !op.bitwise) throw Unsupported(dtype);
    return op.complex ? op.complex : op.code;
  }
  const char* own = dtype == at::kBool                     ? op.boolean
                    : at::isFloatingType(math_type(dtype)) ? op.floating
                                                           : op.integral;
  if (!own && !op.code) throw Unsupported(dtype);
  return own ? own : op.code;
}

bool checks_divisor(const Pointwise& op, at::ScalarType dtype) {
  return op.divisor && at::isIntegralType(dtype, /*includeBool=*/true);
}

struct Compiled {
  Kernel* kernel = nullptr;
  int group = 0;
};

Compiled compile(const Signature& signature) {
  const Pointwise& op = *signature.op;
  Variant variant = Variant::any(signature.compute);
  variant.widen_vectors();
  if (op.library) variant.lanes = 1;
  auto dtype = signature.operands.begin();
  auto list = [&](const char* names, bool tensors) {
    std::istringstream words(names);
    std::string rows;
    for (std::string name; words >> name; rows += ") ") {
      rows += "X(" + name;
      if (!tensors) continue;
      // PyTorch converts operands to the common dtype, and results from it.
      bool converts =
          *dtype != signature.compute && *dtype != at::kBool && signature.compute != variant.math;
      rows += c10::str(", ", variant.use(*dtype++), ", ", converts ? "T" : "exact");
    }
    return rows;
  };
  variant.set("OUTPUTS(X)", list(op.outputs, true));
  variant.set("INPUTS(X)", list(op.inputs, true));
  variant.set("SCALARS(X)", list(op.scalars, false)).set("DIMS", signature.rank);
  if (checks_divisor(op, signature.compute)) variant.set("DIVISOR", op.divisor);
  std::string code = code_for(op, signature.compute);
  std::ranges::replace(code, '\n', ' ');
  variant.body(code.find(';') == code.npos ? "out = (" + code + ")" : "{" + code + "}");
  Compiled compiled;
  std::string files = c10::str(op.library ? op.library : "", " pointwise.cl");
  variant.fit([&] { compiled = {&variant.kernel(files, "pointwise"), variant.group()}; });
  return compiled;
}

Compiled kernel_for(const Signature& signature) {
  thread_local std::map<Signature, Compiled> known;
  Compiled& compiled = known[signature];
  if (!compiled.kernel) compiled = compile(signature);
  return compiled;
}

// An input that is a single number on the CPU travels as a kernel argument.
std::array<int64_t, 2> cpu_number(const Pointwise& op, at::TensorIteratorBase& iter, int operand,
                                  at::ScalarType dtype) {
  if (op.bitwise) {
    std::array<int64_t, 2> words{};
    std::memcpy(words.data(), iter.data_ptr(operand), iter.element_size(operand));
    return words;
  }
  if (at::isComplexType(dtype) || (op.exact_numbers && at::isFloatingType(dtype))) {
    dtype = math_type(dtype);
  }
  auto as = [&]<class Value>(Value) {
    return number_words(c10::fetch_and_cast<Value>(iter.dtype(operand), iter.data_ptr(operand)),
                        dtype);
  };
  switch (dtype) {
#define OCL_CASE(Value, name) \
  case at::ScalarType::name:  \
    return as(Value{});
    AT_FORALL_SCALAR_TYPES_AND3(Bool, Half, BFloat16, OCL_CASE)
    OCL_CASE(uint16_t, UInt16)
    OCL_CASE(uint32_t, UInt32)
    OCL_CASE(uint64_t, UInt64)
    AT_FORALL_COMPLEX_TYPES(OCL_CASE)
    AT_FORALL_FLOAT8_TYPES(OCL_CASE)
#undef OCL_CASE
    default:
      throw Unsupported(dtype);
  }
}

// A real result goes to the real parts of a complex output.
bool takes_real_result(const at::TensorIteratorBase& iter, int operand, at::ScalarType compute) {
  return operand < iter.noutputs() && at::isComplexType(iter.dtype(operand)) &&
         !at::isComplexType(compute);
}

at::ScalarType stored_type(const at::TensorIteratorBase& iter, int operand,
                           at::ScalarType compute) {
  at::ScalarType dtype = iter.dtype(operand);
  return takes_real_result(iter, operand, compute) ? c10::toRealValueType(dtype) : dtype;
}

// Whether, of the operands that move along a row, most have no aligned vectors of four.
bool mostly_lacks_vectors(const at::TensorIteratorBase& iter) {
  int balance = 0;
  for (int i = 0; i < iter.ntensors(); ++i) {
    at::IntArrayRef strides = iter.strides(i);
    if (strides[0] == 0) continue;
    int64_t size = iter.element_size(i), bits = reinterpret_cast<intptr_t>(iter.data_ptr(i));
    for (int64_t stride : strides.slice(1)) bits |= stride;
    balance += strides[0] == size && bits % (4 * size) == 0 ? -1 : 1;
  }
  return balance >= 0;
}

struct Planned {
  Kernel& kernel;
  PackedPlan plan = {};  // as in kernels/pointwise.cl
  int64_t groups = 0, group = 0;
  bool divides = false;

  void launch() const {
    Launch call(kernel);
    plan.pass_struct(call);
    plan.pass_buffers(call);
    if (divides) {
      static const int64_t message = fault_code("ZeroDivisionError: integer division by zero");
      call.bytes(&message, sizeof message), call.faults();
    }
    call.submit(current_queue(kernel.device), groups, group);
  }
};

Planned make_plan(const Pointwise& op, at::TensorIteratorBase& iter,
                  at::ArrayRef<at::Scalar> scalars, at::ScalarType compute) {
  Device& device = current_device();
  int rank = std::max(iter.ndim(), 1), room = rank <= kUsualRank ? kUsualRank : kHighestRank;
  Signature signature{&op, device.index, room, op.bitwise ? bits_type(compute) : compute, {}};
  for (int i = 0; i < iter.ntensors(); ++i) {
    at::ScalarType dtype = iter.device(i).is_cpu() ? compute : stored_type(iter, i, compute);
    signature.operands.at(i) = op.bitwise ? bits_type(dtype) : dtype;
  }
  auto [kernel, group] = kernel_for(signature);
  Planned planned{.kernel = *kernel, .group = group, .divides = checks_divisor(op, compute)};
  PackedPlan& plan = planned.plan;
  bool complex = at::isComplexType(signature.compute);
  auto append_number = [&](std::array<int64_t, 2> words) {
    complex ? plan.append(words) : plan.append(words[0]);
  };
  // A CPU's vectors run along a later dimension, if the first would leave them mostly empty.
  bool cpu = device.properties.schedule == Schedule::cpu;
  int along = 0;
  while (cpu && along < std::min(rank - 1, 2) && iter.shape()[along] <= 4) ++along;
  if (along && iter.shape()[along] < 16) along = 0;
  auto dim = [&](int d) { return d == 0 ? along : d == along ? 0 : d; };
  plan.buffers.resize(iter.ntensors());
  for (int i = 0; i < iter.ntensors(); ++i) {
    int64_t size = c10::elementSize(stored_type(iter, i, compute));
    if (iter.device(i).is_cpu()) {
      append_number(cpu_number(op, iter, i, compute));
    } else {
      TORCH_CHECK(iter.data_ptr(i), "A tensor with elements has no memory");
      auto [buffer, offset] = locate(iter.data_ptr(i), device);
      plan.buffers[i] = buffer->memory.get();
      append_number({static_cast<int64_t>(offset / size)});
    }
    for (int d = 0; d < room; ++d) plan.append(stride_of(iter, i, dim(d), size));
  }
  for (const at::Scalar& scalar : scalars) append_number(number_words(scalar, signature.compute));
  int64_t length = iter.ndim() ? iter.shape()[dim(0)] : 1;
  int64_t run = cpu ? kCpuRun : complex || op.library ? 1 : 4;
  int64_t runs = ceil_div(length, run), slots = runs * (iter.numel() / length);
  int64_t slots_per_item = cpu ? ceil_div(kCpuRun, std::max<int64_t>(length, 8)) : 1;
  for (int d = 0; d < rank; ++d) plan.append(Extent(d ? iter.shape()[dim(d)] : runs));
  for (int d = rank; d < room; ++d) plan.append(std::array<uint32_t, 3>{});
  bool quarters = run == 4 && length > 4 && mostly_lacks_vectors(iter);
  plan.append(Runs{uint(rank), uint(slots), uint(length), uint(run), uint(slots_per_item),
                   uint(quarters ? runs : 1)});

  planned.groups = ceil_div(ceil_div(slots, slots_per_item), planned.group);
  return planned;
}

}  // namespace

void run(const Pointwise& op, at::TensorIteratorBase& iter, at::ArrayRef<at::Scalar> scalars,
         std::optional<at::ScalarType> dtype) {
  if (iter.numel() == 0) return;
  if (!dtype) dtype = op.bitwise ? iter.dtype() : iter.common_dtype();
  if (op.soft && try_softly(op, iter, scalars, *dtype)) return;
  in_pieces(iter, kHighestRank,
            [&](auto& piece) { make_plan(op, piece, scalars, *dtype).launch(); });
  if (takes_real_result(iter, 0, *dtype)) at::imag(iter.tensor(0)).zero_();
}

std::function<void()> prepare(const Pointwise& op, at::TensorIteratorBase& iter,
                              at::ArrayRef<at::Scalar> scalars) {
  std::vector<Planned> pieces;
  if (iter.numel())
    in_pieces(iter, kHighestRank,
              [&](auto& piece) { pieces.push_back(make_plan(op, piece, scalars, iter.dtype())); });
  return [pieces = std::move(pieces)] { std::ranges::for_each(pieces, &Planned::launch); };
}

void map(const Pointwise& op, at::TensorList outputs, at::TensorList inputs,
         at::ArrayRef<at::Scalar> scalars, std::optional<at::ScalarType> dtype) {
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).resize_outputs(false).set_check_mem_overlap(false);
  config.allow_cpu_scalars(true);
  for (const at::Tensor& output : outputs) config.add_output(output);
  for (const at::Tensor& input : inputs) config.add_const_input(input);
  at::TensorIterator iter = config.build();
  if (!dtype && !op.bitwise) dtype = math_type(iter.dtype());
  run(op, iter, scalars, dtype);
}

}  // namespace ocl
