// The backend "ocl" of torch.distributed. It stages tensors through the host for another backend.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace ocl::comm {

c10::intrusive_ptr<c10d::Backend> make_process_group(c10::intrusive_ptr<c10d::Backend> transport);

}  // namespace ocl::comm
