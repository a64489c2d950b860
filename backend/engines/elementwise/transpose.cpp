#include "engines/elementwise/copies.h"

#include "launch/variant.h"

namespace ocl {

bool try_transpose(at::TensorIteratorBase& copy) {
  if (copy.ndim() < 2 || copy.ndim() > 4 || copy.dtype(0) != copy.dtype(1)) return false;
  int64_t size = copy.element_size(0);
  auto stride = [&](int operand, int dim) -> int32_t { return copy.strides(operand)[dim] / size; };
  int y = 1;
  while (y < copy.ndim() && stride(1, y) != 1) ++y;
  if (!copy.can_use_32bit_indexing() || y == copy.ndim() || stride(0, 0) != 1 ||
      stride(1, 0) <= 1 || std::min(copy.shape()[0], copy.shape()[y]) < 8 || copy.numel() < 4096) {
    return false;
  }
  at::ScalarType bits = bits_type(copy.dtype());
  Variant variant = on_cpu_schedule() ? Variant(bits) : Variant::scalar(bits);
  variant.fit([&] {
    int tile = variant.cpu_schedule ? 64 : std::min(32, variant.group());
    Transposition layout{
        to_int32(copy.shape()[0]),       to_int32(copy.shape()[y]),      stride(0, y), stride(1, 0),
        ceil_div(copy.shape()[0], tile), ceil_div(copy.shape()[y], tile)};
    int64_t tiles = int64_t{layout.tiles_x.size} * layout.tiles_y.size;
    for (int d = 1, slot = 0; d < copy.ndim(); ++d) {
      if (d == y) continue;
      tiles *= copy.shape()[d];
      layout.batch[slot] = copy.shape()[d];
      layout.to_batch[slot] = stride(0, d);
      layout.from_batch[slot++] = stride(1, d);
    }
    variant.set("TILE", tile)
        .launch("transpose.cl", "transpose", tiles * variant.group(), layout, copy.tensor(0),
                copy.tensor(1));
  });
  return true;
}

}  // namespace ocl
