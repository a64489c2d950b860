// Strided nested tensors. Most of PyTorch's functions for them only call ordinary operators on the
// buffer or on each component, and so serve any device. nested.py has the others.
#include "generated/nested.h"

namespace ocl::ops {

// PyTorch's function refuses gaps and transposes, such as attention's heads.
void convert_nested(Op op, c10::DispatchKeySet keys, Stack* stack) {
  c10::IValue& self = torch::jit::peek(*stack, 0, op.schema().arguments().size());
  self = self.toTensor().contiguous();
  borrow(op, keys, stack);
}

}  // namespace ocl::ops
