// Lets the self-test tell when the driver's compiler runs, and not its kernels.
#pragma once

#include <c10/util/FunctionRef.h>

namespace ocl {

// While it lives, each kernel that this thread finds in no cache goes through `handler`, which
// calls `build`.
class BuildGuard {
 public:
  using Build = c10::function_ref<void()>;
  using Handler = c10::function_ref<void(Build build)>;

  explicit BuildGuard(Handler handler) { handler_ = handler; }
  BuildGuard(const BuildGuard&) = delete;
  ~BuildGuard() { handler_ = nullptr; }

  static void run(Build build) { handler_ ? handler_(build) : build(); }

 private:
  static inline thread_local Handler handler_;
};

}  // namespace ocl
