#include "engines/elementwise/foreach.h"

#include <ATen/ops/zeros.h>

#include <algorithm>

#include "engines/reduce/reduce.h"
#include "launch/tensor_table.h"

namespace ocl {
namespace {

int64_t chunk_size(const Variant& variant) {
  return variant.cpu_schedule ? 16384 : 16 * variant.lanes * variant.group();
}

// Whether each element of one lies at the same offset as its counterpart in the other.
bool same_layout(const at::Tensor& a, const at::Tensor& b) {
  if (a.sizes() != b.sizes()) return false;
  for (int64_t d = 0; d < a.dim(); ++d) {
    if (a.size(d) > 1 && a.stride(d) != b.stride(d)) return false;
  }
  return true;
}

}  // namespace

Foreach& Foreach::list(std::string name, at::TensorList tensors, Use use) {
  lists_.push_back({std::move(name), tensors.vec(), use});
  return *this;
}

Foreach& Foreach::singles(std::string name, at::TensorList tensors) {
  lists_.push_back({std::move(name), tensors.vec(), 0});
  return *this;
}

Foreach& Foreach::numbers(std::string name, at::ArrayRef<at::Scalar> values) {
  numbers_.emplace_back(std::move(name), values.vec());
  return *this;
}

bool Foreach::fits() const {
  const std::vector<at::Tensor>& first = lists_[0].tensors;
  if (first.empty()) return false;
  Device& device = current_device();
  for (const List& list : lists_) {
    if (list.tensors.size() != first.size() && (list.use || list.tensors.size() != 1)) return false;
    at::ScalarType dtype = (list.use ? first : list.tensors)[0].scalar_type();
    if (dtype != at::kFloat && dtype != at::kHalf && dtype != at::kBFloat16 &&
        !(dtype == at::kDouble && has_fp64())) {
      return false;
    }
    for (size_t i = 0; i < list.tensors.size(); ++i) {
      const at::Tensor& tensor = list.tensors[i];
      bool usable = tensor.scalar_type() == dtype && tensor.layout() == at::kStrided &&
                    tensor.is_privateuseone() && tensor.get_device() == device.index &&
                    !tensor.is_neg() && tensor.is_non_overlapping_and_dense() &&
                    (list.use ? same_layout(tensor, first[i]) : tensor.numel() == 1);
      if (!usable ||
          (tensor.numel() && !TensorTable::reaches(tensor, tensor.itemsize(), tensor.numel()))) {
        return false;
      }
    }
  }
  return std::ranges::all_of(numbers_, [&](const auto& named) {
    const std::vector<at::Scalar>& values = named.second;
    return (values.size() == 1 || values.size() == first.size()) &&
           std::ranges::none_of(values, &at::Scalar::isComplex);
  });
}

void Foreach::launch(Variant& variant, const char* file, const char* name) const {
  size_t number_words = c10::elementSize(variant.math) / 4;
  TensorTable table(variant, file, name,
                    {lists_.size(), numbers_.size() * number_words, chunk_size(variant)});
  for (size_t i = 0; i < lists_[0].tensors.size(); ++i) {
    c10::SmallVector<at::Tensor, 8> tensors;
    c10::SmallVector<uint32_t, 16> words;
    for (const List& list : lists_) tensors.push_back(list.at(i));
    for (const auto& [unused, values] : numbers_) {
      uint64_t bits = number_bits(values[values.size() > 1 ? i : 0], variant.math);
      for (size_t word = 0; word < number_words; ++word) words.push_back(bits >> 32 * word);
    }
    if (int64_t length = tensors[0].numel()) table.add(length, tensors, words);
  }
  table.finish();
}

void Foreach::run(const std::string& body, const std::string& setup) const {
  Variant variant(lists_[0].at(0).scalar_type());
  std::string dense, reads, writes, singles, numbers;
  for (size_t i = 0; i < lists_.size(); ++i) {
    const List& list = lists_[i];
    std::string row =
        c10::str("X(", list.name, ", ", i, ", ", variant.use(list.at(0).scalar_type()), ") ");
    (list.use ? dense : singles) += row;
    if (list.use & read) reads += row;
    if (list.use & write) writes += row;
  }
  for (size_t i = 0; i < numbers_.size(); ++i)
    numbers += c10::str("X(", numbers_[i].first, ", ", i, ") ");
  variant.set("DENSE(X)", dense).set("READS(X)", reads).set("WRITES(X)", writes);
  variant.set("SINGLES(X)", singles).set("NUMBERS(X)", numbers).set("SETUP", setup).body(body);
  variant.fit([&] { launch(variant, "foreach/map.cl", "foreach_map"); });
}

at::Tensor foreach_norms(at::TensorList tensors, bool squares) {
  Variant variant(tensors[0].scalar_type());
  int64_t longest = 1, count = tensors.size();
  for (const at::Tensor& tensor : tensors) longest = std::max(longest, tensor.numel());
  at::Tensor sums;
  variant.fit([&] {
    sums = at::zeros({count, ceil_div(longest, chunk_size(variant))},
                     tensors[0].options().dtype(variant.math));
    Foreach()
        .list("x", tensors)
        .list("sums", sums.unbind())
        .launch(variant.set("SQUARES", squares), "foreach/norm.cl", "foreach_norm");
  });
  at::Tensor norms = sums.new_empty({count});
  reduce({Reduction::sum, "x0", squares ? "square_root(total)" : "total"}, {norms.unsqueeze(1)},
         {sums}, variant.math);
  return norms;
}

}  // namespace ocl
