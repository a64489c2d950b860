name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  TORCH: 2.13.0 2.14.1 2.15.0 2.16.0
  CHECKED_TORCH: 2.13.0

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The wheel needs a C library no newer than that of the system that built it.
    container: debian:12
    timeout-minutes: 150
    steps:
      - name: Install system packages
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates git make python3
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Build
        run: make wheels TORCH="$TORCH"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: dist/
      - name: Check on PoCL, with no compiler for the library
        run: |
          rm -r build/wheels
          tools/install_system.sh driver
          python3 -m venv /tmp/user
          /tmp/user/bin/pip install "torch==$CHECKED_TORCH" numpy dist/*.whl
          cd /tmp
          CXX=absent user/bin/python -m torch_ocl check

  windows:
    runs-on: windows-2022
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: ilammy/msvc-dev-cmd@v1
      - uses: actions/checkout@v4
        with:
          repository: KhronosGroup/OpenCL-Headers
          path: build/opencl
      - name: Build
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          $env:INCLUDE += ";$PWD\build\opencl"
          python -m pip install --requirement requirements-wheels.txt
          python -m tools.wheels --torch $env:TORCH.Split()
      - uses: actions/upload-artifact@v4
        with:
          name: dist-windows
          path: dist/
      - name: Check on Intel's runtime, with no compiler for the library
        working-directory: ${{ runner.temp }}
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          python -m venv user
          $wheel = (Get-Item "$env:GITHUB_WORKSPACE\dist\*.whl").FullName
          user\Scripts\pip install "torch==$env:CHECKED_TORCH" numpy intel-opencl-rt $wheel
          $runtime = "$PWD\user\Library\bin"
          reg add HKLM\SOFTWARE\Khronos\OpenCL\Vendors /v "$runtime\intelocl64.dll" /t REG_DWORD /d 0 /f
          $env:PATH = "$runtime;$env:PATH"
          $env:TORCH_OCL_LOADER = "$runtime\OpenCL.dll"
          $env:CXX = "absent"
          user\Scripts\python -m torch_ocl check
