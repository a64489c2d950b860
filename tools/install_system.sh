#!/usr/bin/env bash
# Installs the Debian packages for those of the named needs that this machine does not meet yet.
set -euo pipefail

compiles() { echo "$1" | "${CXX:-c++}" -std=c++20 -fsyntax-only -x c++ - 2>/dev/null; }
has_loader() { PATH=$PATH:/sbin ldconfig -p | grep 'libOpenCL\.so\.1' >/dev/null; }
has_driver() {
  [ -n "${OCL_ICD_VENDORS:-}${OCL_ICD_FILENAMES:-}" ] || compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null
}
python_has() { "${PYTHON:-python3}" -c "$1" 2>/dev/null; }

missing=()
optional=true
need() { missing+=("$1") && optional=false; }
for wanted in "$@"; do
  case $wanted in
    python)
      python_has 'import ensurepip' || need python3-venv
      python_has 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")' || need python3-dev
      ;;
    compiler) compiles '' || need g++ ;;
    opencl)
      compiles '#include <CL/cl.h>' || need opencl-c-headers
      has_loader || need ocl-icd-libopencl1
      ;;
    driver) has_driver || need pocl-opencl-icd ;;
    dataset) [ -d /usr/share/datasets/fashion-mnist ] || missing+=(dataset-fashion-mnist) ;;
    oclgrind) command -v oclgrind >/dev/null || missing+=(oclgrind) ;;
    libclc) [ -f /usr/lib/clc/spirv64-mesa3d-.spv ] || need libclc-15 ;;
    pocl) [ -f /etc/OpenCL/vendors/pocl.icd ] || need pocl-opencl-icd ;;
    gpu-compilers) command -v clang-19 >/dev/null || need clang-19 ;;
    windows)
      command -v wine >/dev/null || { need wine && need wine64; }
      command -v x86_64-w64-mingw32-g++-posix >/dev/null || need g++-mingw-w64-x86-64-posix
      command -v clang++-19 >/dev/null || need clang-19
      command -v llvm-undname >/dev/null || need llvm
      ;;
    *) echo "$0: unknown need '$wanted'" >&2 && exit 2 ;;
  esac
done
[ ${#missing[@]} -gt 0 ] || exit 0

root=()
[ "$(id -u)" = 0 ] || root=(sudo)
if command -v apt-get >/dev/null; then
  echo "Installing system packages: ${missing[*]}"
  "${root[@]}" apt-get update -qq || true # one broken source should not stop the install
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null && exit 0
fi
$optional && echo "Going on without ${missing[*]}." && exit 0
echo "Install these packages, or your distribution's equivalents, and try again: ${missing[*]}" >&2
exit 1
