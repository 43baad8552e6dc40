# The front of the CMake build. CMakePresets.json has the variants.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTHON ?= python3
export CMAKE_BUILD_PARALLEL_LEVEL = $(JOBS)
MAKEFLAGS += --no-print-directory

# Build folders of the variants that `make test` runs beside the default one.
VARIANTS := emulated
ifeq ($(shell uname -sm),Linux x86_64)
VARIANTS += neon
endif

.PHONY: all command wheel demo check test test-c test-spills test-python test-old-pytorch test-gpu sanitize tsan abuse fuzz bench lint install clean

all:
	@scripts/packages.sh build unit
	cmake --preset default
	cmake --build build

command:
	@scripts/packages.sh build
	cmake -S . -B build
	cmake --build build --target command

wheel:
	@scripts/packages.sh build python wheel
	scripts/wheel.sh

demo: command
	rm -rf build/demo
	build/orthic train --data src --out build/demo --log_every 50
	build/orthic sample build/demo --prompt "static "

check: all
	ctest --test-dir build --output-on-failure -j $(JOBS) -LE slow

# The Python half is the longer and mostly uses one core, so the C half fills the others.
test:
	@scripts/packages.sh build unit emulation disassembly mpi python wheel
	$(MAKE) -j2 test-python test-c

test-python:
	scripts/python-tests.sh

# RELEASES="2.7.1" picks others.
test-old-pytorch:
	@scripts/packages.sh build mpi python
	scripts/old-pytorch-tests.sh

test-c:
	nice $(MAKE) -j1 all $(VARIANTS:%=variant-%)
	ctest --test-dir build --output-on-failure -j $(JOBS)
	$(MAKE) test-spills

# VERBOSE=1 prints a row for each inner loop.
test-spills:
ifeq ($(shell uname -s),Linux)
	@scripts/packages.sh build disassembly
	$(PYTHON) -B tests/kernels/test_check_spills.py
	$(PYTHON) -B tests/kernels/check_spills.py $(if $(VERBOSE),--verbose)
else
	@echo "test-spills is skipped: it needs Linux's GCC and binutils for x86-64 and AArch64"
endif

# Installs nothing. ONLY="tests muon" picks parts.
test-gpu:
	@$(PYTHON) tests/cuda/check.py $(ONLY)

variant-%:
	cmake --preset $*
	cmake --build build/$*
	ctest --test-dir build/$* --output-on-failure -j $(JOBS)

sanitize:
	@scripts/packages.sh build unit
	$(MAKE) variant-sanitize

tsan:
	@scripts/packages.sh build unit
	cmake --preset tsan
	cmake --build build/tsan --target tsan_programs
	ctest --test-dir build/tsan --output-on-failure -j $(JOBS) -L tsan

abuse: all
	ORTHIC_THOROUGH=1 ctest --test-dir build --output-on-failure -j $(JOBS) -R '^abuse\.'

fuzz:
	@scripts/packages.sh build unit fuzz
	scripts/duckdb.sh
	cmake --preset fuzz
	cmake --build build/fuzz --target fuzzer
	scripts/fuzz.sh

# ONLY="training race" picks benchmarks, and AGAIN=1 repeats those that are current.
bench: all
	@scripts/packages.sh python mpi perf
	scripts/python-tests.sh --install-only
	CMAKE_ARGS=-DGGML_NATIVE=ON build/python/bin/pip install --quiet --no-binary llama-cpp-python -r bench/requirements.txt
	build/python/bin/python bench/run.py $(ONLY) $(if $(AGAIN),--again)

lint:
	@scripts/packages.sh build unit mpi python lint
	cmake --preset default
	scripts/lint.sh

install: all
	cmake --install build $(if $(PREFIX),--prefix $(PREFIX))

clean:
	rm -rf build dist
