PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find backend kernels tests -name '*.cpp' -o -name '*.h' -o -name '*.cl')

.PHONY: demo test test-full test-tools bench gpu-report lint format build system clean

demo: build
	@tools/install_system.sh dataset
	$(BIN)/python examples/mnist.py $(ARGS)

test: build lint test-tools
	$(BIN)/python -m pytest -n 2 --dist each $(ARGS)

# Both schedules on Intel's runtime where there is one, as PoCL would compile for hours.
test-full: build lint test-tools .venv/.clients
	$(if $(filter x86_64,$(shell uname -m)),OCL_ICD_VENDORS=$(CURDIR)/.venv/intel) \
	$(BIN)/python -m pytest -n 2 --dist each --full $(ARGS)

test-tools: $(if $(filter x86_64,$(shell uname -m)),.venv/intel/intel.icd)
	@tools/install_system.sh oclgrind

bench: build
	$(BIN)/python -m tools.bench $(ARGS)
	$(BIN)/python -m tools.bench.custom
	$(BIN)/python -m tools.bench.compiled
	$(BIN)/python -m tools.bench.distributed

gpu-report: build
	@tools/install_system.sh gpu-compilers
	$(BIN)/python -m tools.gpu_report $(ARGS)

lint: .venv/.requirements
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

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

# A second driver for the tests, which nothing else sees.
.venv/intel/intel.icd: | .venv/.requirements
	@echo "Installing Intel's OpenCL runtime for CPUs into $(@D)"
	$(BIN)/pip install --quiet --no-warn-script-location --prefix $(@D) intel-opencl-rt intel-cmplr-lib-rt
	echo "$(CURDIR)/$(@D)/lib/libintelocl.so" > $@

clean:
	rm -rf build torch_ocl/*.so torch_ocl/count_devices torch_ocl/built_for.txt
