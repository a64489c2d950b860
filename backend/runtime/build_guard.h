// Lets an engine stand between the driver's compiler and the kernels that it asks for.
#pragma once

#include <c10/util/FunctionRef.h>

#include "runtime/program.h"

namespace ocl {

// While it lives, each kernel that this thread finds in no cache goes through `handler`. That calls
// `build`, which looks in the disk cache once more before it compiles, or else throws. An
// outer guard's handler is called within that.
class BuildGuard {
 public:
  using Build = c10::function_ref<void()>;
  using Handler = c10::function_ref<void(const KernelRequest&, Build build)>;

  explicit BuildGuard(Handler handler) : handler_(handler), outer_(innermost_) {
    innermost_ = this;
  }
  BuildGuard(const BuildGuard&) = delete;
  ~BuildGuard() { innermost_ = outer_; }

  static void run(const KernelRequest& request, Build build) {
    run_from(innermost_, request, build);
  }

 private:
  static void run_from(const BuildGuard* guard, const KernelRequest& request, Build build) {
    if (!guard) return build();
    guard->handler_(request, [&] { run_from(guard->outer_, request, build); });
  }

  static inline thread_local const BuildGuard* innermost_ = nullptr;
  Handler handler_;
  const BuildGuard* outer_;
};

}  // namespace ocl
