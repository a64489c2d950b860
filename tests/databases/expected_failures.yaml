# Each reason, and the tests that fail for it, as patterns over "test case". One that passes fails
# the run.

The device has no sparse layouts:
  ["* sparse.sampled_addmm-*", "* sparse.mm.reduce-*", "* to_sparse-*"]

The general eigenvalue problem takes the CPU fallback:
  ["* linalg.eig-*", "* linalg.eigvals-*"]
