// Selecting elements by a mask, or by their place in a matrix.
#include "generated/masking.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/arange.h>

#include "engines/reduce/reduce.h"

namespace ocl::ops {
namespace {

// The places of the true elements, in order. Waits for the device, to learn how many there are.
at::Tensor true_places(Tensor mask) {
  at::Tensor flags = mask.to(at::kBool).contiguous();
  int64_t count = flags.numel();
  if (count == 0) return new_tensor({0}, at::kLong);
  Variant variant(at::kLong);
  int64_t run = variant.cpu_schedule
                    ? 16384
                    : std::max<int64_t>(32, ceil_div(count, 256 * variant.device.group_size));
  int64_t runs = ceil_div(count, run);
  at::Tensor ends = new_tensor({1, runs, 1}, at::kLong);
  variant.launch("masking.cl", "list_true", runs, flags, count, run, ends, at::Tensor());
  scan(Scan::sum, ends, ends);
  at::Tensor places = new_tensor({ends.select(1, -1).item<int64_t>()}, at::kLong);
  if (places.numel())
    variant.launch("masking.cl", "list_true", runs, flags, count, run, ends, places);
  return places;
}

void triangle(Tensor self, int64_t diagonal, bool upper, Tensor out) {
  static constexpr Pointwise keep{
      .inputs = "x wanted", .code = "is_zero(wanted) ? (vec)0 : x", .bitwise = true};
  auto count = [&](int64_t from, int64_t dim) {
    return at::arange(from, from + self.size(dim), self.options().dtype(at::kLong));
  };
  at::assert_no_internal_overlap(out);
  at::Tensor edge = count(std::clamp(diagonal, -self.size(-2), self.size(-1)), -2).unsqueeze(1);
  map(keep, {out}, {self, upper ? count(0, -1).ge(edge) : count(0, -1).le(edge)});
}

}  // namespace

at::Tensor nonzero(Tensor self) {
  static constexpr Pointwise split{
      .inputs = "place",
      .scalars = "size",
      .outputs = "outer inner",
      .integral = "outer = place / size; inner = place - outer * size;"};
  at::Tensor places = true_places(self);
  int64_t count = places.numel();
  if (self.dim() == 1) return places.resize_({count, 1});
  // Each coordinate is contiguous, as on the CPU and CUDA.
  at::Tensor out = new_tensor({count, self.dim()}, at::kLong, {1, std::max<int64_t>(count, 1)});
  for (int64_t d = self.dim() - 1; d > 0 && count; --d) {
    map(split, {out.select(1, d - 1), out.select(1, d)}, {places}, {self.size(d)},
        self.numel() > INT32_MAX ? at::kLong : at::kInt);
    places = out.select(1, d - 1);
  }
  return out;
}

at::Tensor& nonzero_out(Tensor self, at::Tensor& out) {
  TORCH_CHECK(out.scalar_type() == at::kLong,
              "nonzero: Expected out tensor to have scalar type Long, but got ", out.scalar_type());
  return copy_to_outs(ops::nonzero(self), out);
}

at::Tensor masked_select(Tensor self, Tensor mask) {
  TORCH_CHECK(mask.scalar_type() == at::kBool, "masked_select: expected BoolTensor for mask");
  auto [values, flags] = at::expand_outplace(self, mask);
  return values->reshape(-1).index_select(0, true_places(*flags));
}

at::Tensor& masked_select_out(Tensor self, Tensor mask, at::Tensor& out) {
  at::assert_no_overlap(out, self);
  at::assert_no_overlap(out, mask);
  return copy_to_outs(ops::masked_select(self, mask), out);
}

void tril_out(Tensor self, int64_t diagonal, Tensor out) { triangle(self, diagonal, false, out); }

void triu_out(Tensor self, int64_t diagonal, Tensor out) { triangle(self, diagonal, true, out); }

}  // namespace ocl::ops
