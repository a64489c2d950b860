#include "engines/tuning/comparison.h"

#include "engines/reduce/reduce.h"
#include "launch/pieces.h"

namespace ocl {
namespace {

constexpr int64_t kAligned = 16;  // elements

// With a parameter of 0 it gives the first figure, and with 1 the second.
constexpr Reduction kFigures{Reduction::max,
                             "p != 0 ? (isfinite(x1) ? fabs(x1) : (vec)0) : "
                             "x0 == x1 || (isnan(x0) && isnan(x1)) ? (vec)0 : fabs(x0 - x1)",
                             "p != 0 ? 1 / total : total"};

// Of the largest value, for plans that add in different orders.
double tolerance_of(at::ScalarType dtype) {
  return dtype == at::kBFloat16 ? 3e-2 : dtype == at::kHalf ? 4e-3 : 3e-4;
}

}  // namespace

std::vector<at::Tensor> room_like(at::TensorList results) {
  std::vector<at::Tensor> rooms;
  for (const at::Tensor& result : results) {
    int64_t start = element_address(result) % kAligned, end = start + kAligned;
    for (int64_t d = 0; d < result.dim(); ++d) end += (result.size(d) - 1) * result.stride(d);
    rooms.push_back(
        result.new_full({end}, NAN).as_strided(result.sizes(), result.strides(), start));
  }
  return rooms;
}

Comparison::Comparison(at::TensorList got, at::TensorList wanted, bool is_exact)
    : figures_(2 * got.size()) {
  at::Tensor figures = got[0].new_empty({std::ssize(figures_)}, at::kFloat);
  for (size_t i = 0; i < figures_.size(); ++i) {
    at::Tensor figure = figures.as_strided(at::DimVector(got[i / 2].dim(), 1),
                                           at::DimVector(got[i / 2].dim(), 1), i);
    reduce(kFigures, {figure}, {got[i / 2], wanted[i / 2]}, at::kFloat, int64_t(i % 2));
  }
  for (const at::Tensor& result : got)
    tolerances_.push_back(is_exact ? 0 : tolerance_of(result.scalar_type()));
  Queue& queue = current_queue(current_device());
  queue.read(figures_.data(), figures.const_data_ptr(), figures.nbytes());
  read_ = queue.mark();
}

Comparison::Outcome Comparison::outcome() const {
  if (!read_->done()) return unknown;
  Outcome outcome = agree;
  for (size_t i = 0; i < tolerances_.size(); ++i) {
    double gap = figures_[2 * i], inverse = figures_[2 * i + 1];
    if (gap != 0 && (tolerances_[i] == 0 || !(gap * inverse <= tolerances_[i]))) return differ;
    if (std::isinf(inverse)) outcome = blank;
  }
  return outcome;
}

}  // namespace ocl
