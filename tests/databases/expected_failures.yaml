# Each reason, and the tests that fail for it, as patterns over "test case". One that passes fails
# the run.

The device has no sparse layouts:
  ["* sparse.sampled_addmm-*", "* sparse.mm.reduce-*", "* to_sparse-*"]

The general eigenvalue problem takes the CPU fallback:
  ["* linalg.eig-*", "* linalg.eigvals-*"]

OpInfo expects these to refuse a Python number, but they take one, on the CPU too:
  ["errors clamp_m??", "errors __rmod__", "errors __rpow__", "errors __rsub__"]

The CPU's float64 Bessel functions err by up to 9e-7 just above 5; test_special.py holds ours to 1e-12:
  ["dtype special.bessel_j0-float64", "dtype special.bessel_y1-float64"]

The CPU's half-precision matrix_exp is NaN for every input, and here the true result overflows:
  ["dtype matrix_exp-float16"]
