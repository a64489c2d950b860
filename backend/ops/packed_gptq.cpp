// Matmuls with a weight in GPTQ's 4-bit format.
#include <ATen/ops/arange.h>

#include "engines/packed/packed.h"
#include "generated/packed.h"
#include "ops/checks.h"

namespace ocl::ops {
namespace {

c10::SymDimVector gptq_sizes(Tensor x, Tensor packed, Tensor zeros, Tensor scales, Tensor groups) {
  const char* op = "gptq_matmul";
  check_floating(op, "x", x), check_floating(op, "scales", scales), check_index(op, groups);
  TORCH_CHECK(packed.scalar_type() == at::kInt && zeros.scalar_type() == at::kInt, op,
              ": expected qweight and qzeros in int32, but got ", packed.scalar_type(), " and ",
              zeros.scalar_type());
  check_rank(op, "qweight", packed, 2), check_rank(op, "qzeros", zeros, 2);
  c10::SymInt depth = packed.sym_size(0) * 8, width = zeros.sym_size(1) * 8;
  check_shape(op, "qweight", packed, {packed.sym_size(0), width});
  check_shape(op, "scales", scales, {zeros.sym_size(0), width});
  check_shape(op, "g_idx", groups, {depth});
  c10::SymDimVector sizes(x.sym_sizes().begin(), x.sym_sizes().end());
  sizes.resize(std::max<size_t>(sizes.size(), 1));
  sizes.back() = depth;
  check_shape(op, "x", x, sizes);
  sizes.back() = width;
  return sizes;
}

at::Tensor gptq_on_cpu(Tensor x, Tensor packed, Tensor zeros, Tensor scales, Tensor groups) {
  check_range(groups, 0, scales.size(0));
  at::Tensor shifts = at::arange(0, 32, 4, packed.options());
  at::Tensor levels =
      packed.unsqueeze(1).bitwise_right_shift(shifts.unsqueeze(1)).bitwise_and_(15).flatten(0, 1);
  at::Tensor zero =
      zeros.unsqueeze(2).bitwise_right_shift(shifts).bitwise_and_(15).add_(1).flatten(1);
  at::Tensor weight =
      scales.to(at::kFloat).index_select(0, groups).mul_(levels.sub_(zero.index_select(0, groups)));
  return x.to(at::kFloat).matmul(weight);
}

}  // namespace

at::Tensor gptq_matmul(Tensor x, Tensor packed, Tensor zeros, Tensor scales, Tensor groups) {
  c10::SymDimVector sizes = gptq_sizes(x, packed, zeros, scales, groups);
  if (x.is_meta()) return x.new_empty_symint(sizes);
  if (x.is_cpu())
    return x.new_empty_symint(sizes).copy_(gptq_on_cpu(x, packed, zeros, scales, groups));
  if (x.numel() == 0 || packed.numel() == 0) return x.new_empty_symint(sizes).zero_();
  // The kernels read group 0 in place of a bad one.
  if (scales.size(0) == 0) check_range(groups, 0, 0);
  PackedWeight weight{PackedWeight::gptq, packed.size(1), x.size(-1), packed, scales};
  weight.zeros = zeros, weight.groups = groups;
  return multiply_packed(x.reshape({-1, weight.depth}), weight)
      .resize_(C10_AS_INTARRAYREF_SLOW(sizes));
}

}  // namespace ocl::ops
