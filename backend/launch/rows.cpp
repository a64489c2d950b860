#include "launch/rows.h"

#include <algorithm>

namespace ocl {

bool starts_aligned(const at::Tensor& tensor) {
  return !tensor.defined() ||
         reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % (4 * tensor.element_size()) == 0;
}

TeamRows share_rows(Variant& variant, int64_t outer, int64_t length, int64_t inner,
                    at::TensorList tensors) {
  variant.lanes = length <= 8 || variant.math == at::kDouble ? 4 : 16;
  int64_t count = outer * inner, group = variant.group();
  auto team = [&] { return std::min(group, power_of_two_from(ceil_div(length, variant.lanes))); };
  int64_t members = team();
  const char* form = "SINGLES";
  if (inner > 1) {
    form = "COLUMNS";
    // A wave reads neighbouring rows, unless that would leave most of the device idle.
    bool few = count < kWave * static_cast<int64_t>(variant.device.properties.cores);
    int64_t beside = std::min(few ? kWave / 2 : kWave, power_of_two_from(inner));
    members = std::clamp<int64_t>(group / beside, 1, members);
  } else if (length % 4 == 0 && std::ranges::all_of(tensors, starts_aligned)) {
    form = "QUADS";
  } else if (members < kWave && length <= members * variant.lanes) {
    form = "STAGED";
  } else if (tensors.size() > 3) {
    // Each lane's address takes registers too, and so many tensors would spill.
    variant.lanes = std::min(variant.lanes, 8);
    members = team();
  }
  bool wide = (inner > 1 ? count * length : count) > INT32_MAX;
  variant.set("FORM", form).set("OFFSET", wide ? "long" : "int");
  return {count, length, inner, static_cast<int32_t>(members), small_divisor(length)};
}

}  // namespace ocl
