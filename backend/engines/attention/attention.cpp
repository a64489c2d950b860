#include "engines/attention/attention.h"

#include "engines/attention/attention_problem.h"

namespace ocl {

bool attention_fits(int64_t width, int64_t value_width) {
  using namespace attention;
  return on_cpu_schedule() ? fits_on_cpu(width, value_width) : fits_on_gpu(width, value_width);
}

void attend(const Attention& a) {
  using namespace attention;
  if (a.query.size(2) <= kFewQueries && a.dropout == 0) return attend_few_queries(a);
  on_cpu_schedule() ? attend_on_cpu(a) : attend_on_gpu(a);
}

std::array<at::Tensor, 3> attend_backward(const Attention& a, const at::Tensor& grad) {
  using namespace attention;
  return on_cpu_schedule() ? backward_on_cpu(a, grad) : backward_on_gpu(a, grad);
}

}  // namespace ocl
