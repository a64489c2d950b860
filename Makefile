PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find backend kernels tests -name '*.cpp' -o -name '*.h' -o -name '*.cl')

.PHONY: demo test test-full test-vision test-drivers test-asan test-tools bench gpu-report wheels lint lint-workflows format build system clean

demo: build
	@tools/install_system.sh dataset
	$(BIN)/python examples/mnist.py $(ARGS)

test: build lint test-tools
	$(BIN)/python -m pytest -n 3 --dist each $(ARGS)

# Both schedules on Intel's runtime where there is one, as PoCL would compile for hours.
# A CPU driver keeps megabytes for each program, so the tests run in parts, each under a cap.
PARTS ?= $(shell seq 0 15) vision
JOBS ?= 2
MEMORY_KB ?= 10000000
ON_INTEL := $(if $(filter x86_64,$(shell uname -m)),OCL_ICD_VENDORS=$(CURDIR)/.venv/intel)
test-full: build lint test-tools .venv/.clients .venv/upstream/.downloaded
	@ulimit -d $(MEMORY_KB); \
	$(MAKE) --no-print-directory --jobs $(JOBS) --keep-going --output-sync $(PARTS:%=test-part-%)

test-part-vision: test-vision ;
test-part-%:
	TEST_PART=$* $(ON_INTEL) $(BIN)/python -m pytest --full $(ARGS)

# torchvision needs another torch, and so an environment and a build of its own.
test-vision: .venv/vision/.installed test-tools | system
	.venv/vision/bin/python -m _torch_ocl_build build/vision build/vision/work
	$(ON_INTEL) TORCH_OCL_LIBRARY=$(CURDIR)/build/vision \
	.venv/vision/bin/python -m pytest -n 2 --dist each --full tests/vision $(ARGS)

test-drivers: build test-tools .venv/pocl7 .venv/mesa/rusticl.icd .venv/mesa22/run .venv/radeon/run \
              .venv/rocm .venv/ocloc/run
	@tools/install_system.sh pocl libclc gpu-compilers
	$(BIN)/python -m tools.drivers $(ARGS)

# Python and the drivers leak by design, and libstdc++ must load early for exceptions to work.
# Only PoCL loads, as other drivers open libraries in a way that AddressSanitizer refuses.
SANITIZE := -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=undefined
test-asan: build
	@tools/install_system.sh pocl
	CXXFLAGS="$(SANITIZE) -O1 -g1 -UNDEBUG" LDFLAGS="$(SANITIZE)" \
	$(BIN)/python -m _torch_ocl_build build/asan build/asan/work
	OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd \
	TORCH_OCL_LIBRARY=$(CURDIR)/build/asan ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=1 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(BIN)/python -m pytest $(or $(ARGS),-n 2 --dist each tests/device tests/distributed tests/ops tests/shim)

test-tools: $(if $(filter x86_64,$(shell uname -m)),.venv/intel/intel.icd)
	@tools/install_system.sh oclgrind

bench: build
	$(BIN)/python -m tools.bench $(ARGS)
	$(BIN)/python -m tools.bench.custom
	$(BIN)/python -m tools.bench.compiled
	$(BIN)/python -m tools.bench.distributed

gpu-report: build .venv/rocm .venv/ocloc/run .venv/radeon/run .venv/mesa/rusticl.icd
	@tools/install_system.sh libclc gpu-compilers
	$(BIN)/python -m tools.gpu_report $(ARGS)

TORCH ?= 2.13.0 2.14.1
wheels: .venv/wheels/.installed
	@tools/install_system.sh compiler opencl
	.venv/wheels/bin/python -m tools.wheels --torch $(TORCH) $(ARGS)

lint: .venv/.requirements
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

lint-workflows: | .venv/actionlint
	PATH=$(CURDIR)/.venv/actionlint/bin:$$PATH actionlint

format: .venv/.requirements
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(NATIVE)

build: .venv/.installed | system
	$(BIN)/python -m _torch_ocl_build

system:
	@tools/install_system.sh compiler opencl driver

# Built first, since pip would hide the compiler's progress.
.venv/.installed: .venv/.requirements pyproject.toml | system
	$(BIN)/python -m _torch_ocl_build
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --editable .
	@touch $@

.venv/.requirements: requirements-dev.txt
	@PYTHON=$(PYTHON) tools/install_system.sh python
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing into .venv:" $$(grep '^[a-z]' $<)
	$(BIN)/pip install --quiet --requirement $<
	@touch $@

.venv/.clients: requirements-clients.txt | .venv/.requirements
	$(BIN)/pip install --quiet --requirement $<
	@touch $@

.venv/wheels/.installed: requirements-wheels.txt
	@PYTHON=$(PYTHON) tools/install_system.sh python
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

# An isolated build sees no torch, and so leaves the checkout's own library alone.
.venv/vision/.installed: requirements-vision.txt pyproject.toml | .venv/.requirements
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $< --editable .
	@touch $@

# PyTorch's wheels lack its test files, which conda-forge's package has.
.venv/upstream/.downloaded: | .venv/.requirements
	@command -v micromamba >/dev/null || { echo "PyTorch's test files need micromamba on the PATH" >&2; exit 1; }
	CONDA_PKGS_DIRS=$(CURDIR)/$(@D)/pkgs micromamba create --quiet --yes --no-deps --download-only \
	  --prefix $(CURDIR)/$(@D)/unused --channel conda-forge pytorch=2.8.0=cpu_generic_py311_h63106fc_0
	@touch $@

# A second driver for the tests, which nothing else sees.
.venv/intel/intel.icd: | .venv/.requirements
	@echo "Installing Intel's OpenCL runtime for CPUs into $(@D)"
	$(BIN)/pip install --quiet --no-warn-script-location --prefix $(@D) intel-opencl-rt intel-cmplr-lib-rt
	echo "$(CURDIR)/$(@D)/lib/libintelocl.so" > $@

.venv/actionlint:
	@command -v micromamba >/dev/null || { echo "actionlint needs micromamba on the PATH" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge actionlint shellcheck

.venv/pocl7: | .venv/.requirements
	@command -v micromamba >/dev/null || { echo "PoCL 7.1 needs micromamba on the PATH" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge pocl-cpu=7.1

.venv/mesa/rusticl.icd: | .venv/.requirements
	tools/install_mesa.sh $(CURDIR)/.venv

.venv/mesa22/run: | .venv/.requirements
	tools/unpack_debian.sh $(CURDIR)/$(@D) bookworm mesa-opencl-icd

# GPUs' own compilers, for the report.
.venv/rocm: | .venv/.requirements
	@command -v micromamba >/dev/null || { echo "ROCm's device libraries need micromamba on the PATH" >&2; exit 1; }
	micromamba create --quiet --yes --no-deps --prefix $(CURDIR)/$@ --channel conda-forge rocm-device-libs=6.4.3

.venv/ocloc/run: | .venv/.requirements
	tools/unpack_debian.sh $(CURDIR)/$(@D) sid intel-ocloc libigc2 libigdfcl2

.venv/radeon/run: | .venv/.requirements
	tools/unpack_debian.sh $(CURDIR)/$(@D) trixie-backports mesa-opencl-icd mesa-drm-shim

clean:
	rm -rf build dist torch_ocl/*.so $(addprefix torch_ocl/,compile_programs count_devices try_recipe built_for.txt)

include tests/windows/rules.mk
