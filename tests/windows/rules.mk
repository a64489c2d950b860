# `make test-windows`: the Windows side of the operating-system interface, built with mingw and run
# under Wine, in Windows Python with torch's Windows wheel.
WINDOWS := $(CURDIR)/.venv/windows
MINGW := x86_64-w64-mingw32-g++-posix -std=c++20 -O1 -Wall -Wpedantic -Werror -Ibackend -Ibuild/windows/include
WINDOWS_OBJECTS := $(patsubst backend/runtime/%.cpp,build/windows/%.o,$(wildcard backend/runtime/os_windows*.cpp))

.PHONY: test-windows windows-tools
# Python under Wine cannot start if its output is a file, so that goes through a pipe.
test-windows: SHELL := bash -o pipefail
test-windows: build build/windows/calls.dll build/windows/child.exe $(WINDOWS)/.installed
	WINEPREFIX=$(WINDOWS)/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml=" \
	KMP_AFFINITY=disabled wine $(WINDOWS)/python/python.exe tests/windows/run.py $(ARGS) </dev/null 2>&1 | cat
	$(BIN)/python -m tools.windows_exports $(WINDOWS)/python/Lib/site-packages/torch/lib
	PYTHONPATH=$(WINDOWS)/python/Lib/site-packages CXXFLAGS="-isystem $(CURDIR)/build/windows/include" \
	$(BIN)/python -m tools.windows_sources $(WINDOWS)/python/include

windows-tools:
	@tools/install_system.sh windows
	@mkdir -p build/windows/include && ln -sfn /usr/include/CL build/windows/include/CL

build/windows/%.o: backend/runtime/%.cpp $(wildcard backend/runtime/os*.h) | windows-tools
	$(MINGW) -c $< -o $@

build/windows/calls.dll: tests/windows/calls.cpp $(WINDOWS_OBJECTS)
	$(MINGW) -static -shared $^ -o $@

build/windows/child.exe: tests/windows/child.cpp $(WINDOWS_OBJECTS)
	$(MINGW) -static -municode $^ -o $@

# pip would pick torch's dependencies for Linux, so they are listed.
$(WINDOWS)/.installed: | .venv/.requirements
	@command -v micromamba >/dev/null || { echo "Windows Python needs micromamba on the PATH" >&2; exit 1; }
	micromamba create --quiet --yes --platform win-64 --prefix $(WINDOWS)/python --channel conda-forge python=3.11
	$(BIN)/pip install --quiet --no-compile --no-deps --platform win_amd64 --python-version 3.11 \
	  --target $(WINDOWS)/python/Lib/site-packages torch==2.13.0 filelock typing-extensions \
	  numpy pyyaml pywin32 pytest colorama iniconfig packaging pluggy pygments
	@touch $@
