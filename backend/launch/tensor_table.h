// Hands a kernel many tensors at once, as in kernels/common/tensor_table.cl.
#pragma once

#include "launch/plan.h"
#include "launch/variant.h"

namespace ocl {

// Use it inside Variant::fit. It launches whenever it is full.
class TensorTable {
 public:
  struct Layout {
    size_t lists, extra_words;  // of each entry
    int64_t chunk;              // the elements that one work-group takes
  };

  // `pass_more` gives the kernel up to 24 bytes of further arguments.
  TensorTable(Variant& variant, const char* file, const char* name, Layout layout,
              std::function<void(Launch&)> pass_more = {});

  // Whether 32 bits reach so many units of `unit` bytes from the tensor's first.
  static bool reaches(const at::Tensor& tensor, int64_t unit, int64_t span);

  // One tensor of each list, and the extra words.
  void add(int64_t length, at::TensorList tensors, c10::ArrayRef<uint32_t> extra);

  // Launches what is left.
  void finish();

 private:
  Variant& variant_;
  Kernel* kernel_;
  const Layout layout_;
  const size_t slot_words_, entry_words_, capacity_;
  std::function<void(Launch&)> pass_more_;
  PackedPlan plan_;  // its struct is the count of entries, and then those
  uint32_t chunks_ = 0;
};

}  // namespace ocl
