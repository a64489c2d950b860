#include "launch/variant.h"

#include <c10/util/ScopeExit.h>

#include <cstring>

#include "device/generator.h"
#include "runtime/trust.h"

namespace ocl {
namespace {

constexpr int kSmallestGroup = 32;  // that the kernels are tested with

struct Dtype {
  at::ScalarType dtype, math;
  std::string_view name, opencl;
};

constexpr Dtype kDtypes[] = {
    {at::kFloat, at::kFloat, "f32", "float"},
    {at::kLong, at::kLong, "i64", "long"},
    {at::kInt, at::kInt, "i32", "int"},
    {at::kHalf, at::kFloat, "f16", ""},
    {at::kBFloat16, at::kFloat, "bf16", ""},
    {at::kBool, at::kInt, "b8", ""},
    {at::kDouble, at::kDouble, "f64", "double"},
    {at::kByte, at::kInt, "u8", ""},
    {at::kChar, at::kInt, "i8", ""},
    {at::kShort, at::kInt, "i16", ""},
    {at::kUInt16, at::kInt, "u16", ""},
    {at::kUInt32, at::kLong, "u32", ""},
    {at::kUInt64, at::kUInt64, "u64", "ulong"},
    {at::kComplexFloat, at::kComplexFloat, "c64", "float2"},
    {at::kComplexDouble, at::kComplexDouble, "c128", "double2"},
    {at::kComplexHalf, at::kComplexFloat, "c32", ""},
    {at::kFloat8_e4m3fn, at::kFloat, "e4m3fn", ""},
    {at::kFloat8_e5m2, at::kFloat, "e5m2", ""},
    {at::kFloat8_e4m3fnuz, at::kFloat, "e4m3fnuz", ""},
    {at::kFloat8_e5m2fnuz, at::kFloat, "e5m2fnuz", ""},
    {at::kFloat8_e8m0fnu, at::kFloat, "e8m0fnu", ""},
};

const Dtype& describe(at::ScalarType dtype) {
  for (const Dtype& known : kDtypes) {
    if (known.dtype == dtype) return known;
  }
  throw Unsupported(dtype);
}

template <class Value>
int64_t bits_of(Value value) {
  int64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

}  // namespace

int32_t to_int32(int64_t size) {
  if (size != int32_t(size)) throw Unsupported("has no OpenCL kernel for tensors this large");
  return size;
}

Extent::Extent(int64_t given)
    : size(to_int32(std::max<int64_t>(given, 1))), shift(std::bit_width(size - 1)) {
  magic = (((uint64_t{1} << shift) - size) << 32) / size + 1;
}

at::ScalarType math_type(at::ScalarType dtype) { return describe(dtype).math; }

std::string_view short_name(at::ScalarType dtype) { return describe(dtype).name; }

at::ScalarType bits_type(at::ScalarType dtype) {
  constexpr at::ScalarType by_size[] = {at::kChar, at::kShort, at::kInt, at::kLong,
                                        at::kComplexDouble};
  return by_size[std::countr_zero(c10::elementSize(dtype))];
}

int64_t number_bits(const at::Scalar& number, at::ScalarType dtype) {
  switch (math_type(dtype)) {
    case at::kFloat:
      return bits_of(static_cast<float>(number.toDouble()));
    case at::kDouble:
      return bits_of(number.toDouble());
    case at::kComplexFloat:
      return bits_of(c10::complex<float>(number.toComplexDouble()));
    case at::kUInt64:
      return bits_of(number.toUInt64());
    default:
      return number.toLong();
  }
}

std::array<int64_t, 2> number_words(const at::Scalar& number, at::ScalarType dtype) {
  if (dtype != at::kComplexDouble) return {number_bits(number, dtype), 0};
  return {bits_of(number.toComplexDouble().real()), bits_of(number.toComplexDouble().imag())};
}

at::ScalarType floating(at::ScalarType dtype) {
  if (!at::isFloatingType(math_type(dtype)) || at::isFloat8Type(dtype)) throw Unsupported(dtype);
  return dtype;
}

bool on_cpu_schedule() { return current_device().properties.schedule == Schedule::cpu; }

bool has_fp64() { return passes(current_device(), Feature::fp64); }

int64_t workspace_cap() { return current_device().properties.usual_buffer_size; }

void need_workspace(int64_t bytes) {
  if (const Device& device = current_device(); bytes > device.properties.max_buffer_size)
    throw Unsupported("needs a workspace above the cap on one buffer of " + device.label);
}

Variant::Variant(at::ScalarType dtype, bool takes_complex)
    : device(current_device()),
      math(math_type(dtype)),
      cpu_schedule(device.properties.schedule == Schedule::cpu),
      lanes(at::isComplexType(math) ? 1
            : cpu_schedule          ? 8
                                    : 4),
      group_(cpu_schedule ? 1 : device.group_size) {
  // The other kernels may take a float to have at least two bytes.
  if ((at::isComplexType(dtype) || at::isFloat8Type(dtype)) && !takes_complex)
    throw Unsupported(dtype);
  defines_.reserve(512);
  set("T", dtype_name_ = use(dtype)).type("MATH", math);
}

Variant&& Variant::as_scalar() && {
  use_groups();
  lanes = 1;
  return std::move(*this);
}

std::string_view Variant::use(at::ScalarType dtype) {
  if (c10::toRealValueType(dtype) == at::kDouble && !passes(device, Feature::fp64)) {
    throw Unsupported("needs float64, which " + device.label + " lacks");
  }
  if (at::isComplexType(dtype) && !at::isComplexType(math)) throw Unsupported(dtype);
  if (at::isFloat8Type(dtype) && at::isComplexType(math)) throw Unsupported(dtype);
  const Dtype& known = describe(dtype);
  used_ |= uint64_t{1} << (&known - kDtypes);
  return known.name;
}

Variant& Variant::type(std::string_view macro, at::ScalarType dtype) {
  return set(macro, use(dtype));
}

Variant& Variant::set(std::string_view macro, std::string_view value) {
  defines_.append("#define ").append(macro).append(" ").append(value).append("\n");
  return *this;
}

void Variant::fit(c10::function_ref<void()> plan) {
  if (fitting_) return plan();
  auto done = c10::make_scope_exit([&] { fitting_ = false; });
  fitting_ = true;
  for (auto before = std::tuple(defines_.size(), lanes);; group_ /= 2) {
    try {
      return plan();
    } catch (const Oversized&) {
      if (group_ <= kSmallestGroup) throw;
      defines_.resize(std::get<0>(before));
      lanes = std::get<1>(before);
    }
  }
}

int Variant::group() const {
  TORCH_INTERNAL_ASSERT(fitting_, "The size of a work-group is known only inside fit()");
  return group_;
}

int32_t Variant::team_for(int64_t length, int64_t rows) const {
  // Several vectors for each member, unless there are too few rows to fill the device.
  int64_t vectors = rows < 16 * static_cast<int64_t>(device.properties.cores) ? 1 : 4;
  return std::min<int64_t>(group(), power_of_two_from(ceil_div(length, vectors * lanes)));
}

Kernel& Variant::kernel(std::string_view file, std::string_view name, std::string_view generated) {
  auto restore = c10::make_scope_exit([&, own = defines_.size()] { defines_.resize(own); });
  std::string reals, complexes, float8s, with_float8;
  bool doubles = false;
  for (const Dtype& known : kDtypes) {
    if (!(used_ >> (&known - kDtypes) & 1)) continue;
    std::string& list = at::isComplexType(known.dtype)  ? complexes
                        : at::isFloat8Type(known.dtype) ? float8s
                                                        : reals;
    list.append("X(").append(known.name).append(") ");
    doubles |= c10::toRealValueType(known.dtype) == at::kDouble;
  }
  at::ScalarType real = c10::toRealValueType(math);
  if (doubles) set("USES_DOUBLE", 1);
  if (real != math) set("COMPLEX_DTYPES(X)", complexes).set("REAL", describe(real).opencl);
  if (!float8s.empty()) {
    file = with_float8.append("common/float8.cl ").append(file);
    set("FLOAT8_DTYPES(X)", float8s).set("ALL_DTYPES(X)", reals + float8s);
    set("E4M3FN_OVERFLOW", c10::Float8_e4m3fn(1e9f).x);
  }
  set("DTYPES(X)", reals).set("SCALAR", describe(math).opencl);
  set("SCALAR_BITS", 8 * c10::elementSize(real)).set("FLOATING", at::isFloatingType(real));
  set("LANES", lanes).set("GROUP", group_).set("CPU_SCHEDULE", cpu_schedule);
  Kernel& found = Kernel::get(device, {file, name, defines_, many_registers_, generated,
                                       dtype_name_, body_, is_risky, make_substitute});
  found.check_fits(group_);
  return found;
}

void Variant::pass(Launch& call, const at::Tensor& tensor) const {
  if (!tensor.defined() || tensor.numel() == 0) return call.pointer(nullptr, 1);
  void* address = tensor.data_ptr();
  TORCH_CHECK(address, "A tensor with elements has no memory; its storage was resized to zero");
  call.pointer(address, offsets_in_bytes ? 1 : tensor.element_size());
}

void Variant::pass(Launch& call, const std::optional<at::Tensor>& tensor) const {
  pass(call, tensor.value_or(at::Tensor()));
}

void Variant::pass(Launch& call, const at::Scalar& number) const {
  call.bytes(number_words(number, math).data(), c10::elementSize(math));
}

void Variant::pass(Launch& call, const Draw& draw) const {
  if (!draw.wanted) return pass(call, Philox{});
  call.random([generator = draw.generator] {
    return std::bit_cast<std::array<uint64_t, 2>>(next_subsequence(generator));
  });
}

}  // namespace ocl
