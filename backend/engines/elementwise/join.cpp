#include "engines/elementwise/copies.h"

#include "launch/pieces.h"
#include "launch/tensor_table.h"

namespace ocl {
namespace {

// A larger tensor is worth a launch of its own, unless a GPU can move it in wide units.
constexpr int64_t kMostElements = 1 << 18;

// In memory the output is rows, and an input is one run of each. Neighbours in memory share a Part.
struct Part {
  const at::Tensor* first;
  int64_t start, run, pitch;  // in elements; the pitch is that of the input's rows
};

// Empty unless the input's dimensions lie in the output's order, with gaps only between rows.
std::optional<int64_t> pitch_of(const at::Tensor& tensor, const at::Tensor& out, int64_t dim) {
  if (tensor.dtype() != out.dtype() || tensor.is_conj() != out.is_conj() ||
      tensor.is_neg() != out.is_neg()) {
    return std::nullopt;
  }
  std::optional<int64_t> pitch;
  for (int64_t d = 0; d < out.dim(); ++d) {
    if (tensor.size(d) == 1) continue;
    int64_t wanted = out.stride(d);
    if (wanted > out.stride(dim)) {
      int64_t rows = wanted / (out.stride(dim) * out.size(dim));
      if (!pitch) pitch = tensor.stride(d) / rows;
      wanted = rows * *pitch;
    }
    if (tensor.stride(d) != wanted) return std::nullopt;
  }
  return pitch.value_or(0);
}

bool continues(const Part& last, const Part& next) {
  return last.start + last.run == next.start && last.pitch == next.pitch &&
         last.first->is_alias_of(*next.first) &&
         last.first->storage_offset() + last.run == next.first->storage_offset();
}

// Wide elements move as several integers, so that few programs serve every dtype.
at::ScalarType unit_of(const at::Tensor& out, c10::ArrayRef<at::Tensor> tensors, int64_t dim) {
  int64_t starts = element_address(out), largest = 0;
  for (const at::Tensor& tensor : tensors) {
    starts |= element_address(tensor) | tensor.size(dim) * out.stride(dim) |
              pitch_of(tensor, out, dim).value_or(0);
    largest = std::max(largest, tensor.numel());
  }
  if (!on_cpu_schedule() && largest > kMostElements && starts * out.itemsize() % 8 == 0)
    return at::kLong;
  return out.itemsize() < 4 ? bits_type(out.scalar_type()) : at::kInt;
}

void launch(const at::Tensor& out, const std::vector<Part>& parts, int64_t rows,
            at::ScalarType unit) {
  auto units = [&](int64_t elements) -> int64_t {
    return elements * out.itemsize() / c10::elementSize(unit);
  };
  auto as_units = [&](const at::Tensor& tensor) {
    if (out.itemsize() == c10::elementSize(unit)) return tensor;
    return tensor.new_empty({0}, unit).set_(tensor.storage(), units(tensor.storage_offset()), {1},
                                            {1});
  };
  Variant variant(unit);
  if (!variant.cpu_schedule) variant.lanes = 1;
  variant.fit([&] {
    int64_t chunk = variant.cpu_schedule ? 16384 : 4 * variant.group();
    TensorTable table(variant, "copy.cl", "join", {1, 2, chunk}, [&](Launch& call) {
      variant.pass(call, as_units(out));
      variant.pass(call, to_int32(rows));
      variant.pass(call, to_int32(units(out.numel() / rows)));
    });
    for (const Part& part : parts) {
      table.add(units(part.run * rows), {as_units(*part.first)},
                {uint32_t(units(part.start)), uint32_t(units(part.pitch))});
    }
    table.finish();
  });
}

}  // namespace

void join(const at::Tensor& out, c10::ArrayRef<at::Tensor> tensors, int64_t dim,
          c10::function_ref<void(const at::Tensor&, const at::Tensor&)> copy) {
  bool usable = tensors.size() > 1 && out.is_non_overlapping_and_dense() &&
                out.nbytes() <= INT32_MAX && out.const_data_ptr();
  int64_t inner = out.stride(dim), rows = usable ? out.numel() / out.size(dim) / inner : 0;
  at::ScalarType unit = usable ? unit_of(out, tensors, dim) : at::kInt;
  int64_t start = 0;
  std::vector<Part> parts;
  for (const at::Tensor& tensor : tensors) {
    int64_t size = tensor.size(dim), run = size * inner;
    bool is_joined = usable && (unit == at::kLong || tensor.numel() <= kMostElements);
    auto pitch = is_joined ? pitch_of(tensor, out, dim) : std::nullopt;
    if (!pitch || !TensorTable::reaches(tensor, c10::elementSize(unit),
                                        (rows * *pitch + run) * out.itemsize())) {
      copy(out.narrow(dim, start, size), tensor);
    } else if (Part part{&tensor, start * inner, run, *pitch};
               !parts.empty() && continues(parts.back(), part)) {
      parts.back().run += run;
    } else {
      parts.push_back(part);
    }
    start += size;
  }
  if (!parts.empty()) launch(out, parts, rows, unit);
}

}  // namespace ocl
