# Each target sets up what it needs, in $(VENV). QUICK=1 gives any experiment a small budget.
PYTHON ?= python3
VENV ?= .venv
OUTPUT ?= output
UV_VERSION = 0.13.15
NVDISASM_VERSION = 13.5.76
# CUDA 13 needs driver 580 and compute capability 7.5 on every card, and CUDA 12 needs driver 525. CUDA= takes neither.
CUDA := $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null | \
	awk -F, '$$1 + 0 >= 525 { print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5 ? 13 : 12) }' | sort | head -n 1)
# Without a GPU, the tests still compile the CUDA kernels, with this version of NVRTC.
NVRTC ?= 13
PINS = requirements/$(if $(CUDA),cuda$(CUDA),$(if $(filter 12,$(NVRTC)),dev-nvrtc12,dev)).txt
EXPERIMENTS = figure1 figure2 figure3 convergence constant_clt bias_expansion error_split bias_order ties \
	tie_extrapolation averaged_clt clt_dependence functional_clt sandwich predicted_bias advice coverage \
	cliff_walking maximisation_bias dyna_maze baird soft_q zap exploring_bias \
	traces_and_exploration finite_time_td access_control differential_extrapolation \
	logistic_sgd mountain_car tiled_extrapolation random_walk collision reliability decisions
RUN = $(VENV)/bin/python

.PHONY: figures report $(EXPERIMENTS) test test-all test-core test-gpu test-cuda gpu-report gpu-code test-arm test-clang test-floors lint notebooks bench docs wheel pins

figures report $(EXPERIMENTS): $(VENV)/.built
	$(RUN) -m jaxq reproduce $@ --output $(OUTPUT) $(if $(QUICK),--quick)

# TESTS= chooses files or folders.
test: $(VENV)/.built
	$(RUN) -m pytest -n 2 --dist worksteal -m "not thorough" $(TESTS)

test-all: $(VENV)/.built
	$(RUN) -m pytest -n 2 --dist worksteal $(TESTS)

test-core: $(VENV)/.built
	$(RUN) -m pytest -n 2 --dist worksteal -m "not slow and not thorough"

# Where $(PYTHON) already has what the engine tests need, this builds against it and needs no network.
test-gpu:
	@$(PYTHON) tests/gpu/needs.py machine
	@if $(PYTHON) tests/gpu/needs.py packages; then \
		$(MAKE) test-gpu-in ENGINE_PYTHON=$(PYTHON); \
	else \
		$(MAKE) $(VENV)/.built && $(RUN) -m pytest tests/gpu tests/engines --require-gpu; \
	fi

.PHONY: test-gpu-in
test-gpu-in:
	rm -rf build/gpu
	$(ENGINE_PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --target build/gpu .
	PYTHONPATH=build/gpu $(ENGINE_PYTHON) -m pytest tests/gpu tests/engines --require-gpu

# For a first try on a GPU. It builds against what $(PYTHON) has, installs nothing, and needs no network.
gpu-report:
	$(PYTHON) tests/gpu/report.py --output $(OUTPUT)/gpu-report.md

# The CUDA path with no GPU: JAX's own plug-in, on a stand-in for NVIDIA's driver. QUICK=1 leaves out the thorough tests.
STAND_IN = $(RUN) -m tests.gpu.stand_in $(VENV)/stand-in
test-cuda: $(VENV)/.built $(VENV)/.stand-in
	$(STAND_IN) $(RUN) -m pytest -n 2 --dist worksteal --require-gpu $(if $(QUICK),-m "not thorough") $(or $(TESTS),tests/gpu)

gpu-code: $(VENV)/.built $(VENV)/.stand-in
	$(STAND_IN) $(RUN) -m tests.gpu.machine_code

# It needs GCC for 64-bit Arm and QEMU, and says so if they are missing.
test-arm: $(VENV)/.built
	$(RUN) -m pytest tests/engines/on_arm.py

test-clang:
	@command -v clang++ >/dev/null || { echo "This machine lacks Clang (clang++)." >&2; exit 1; }
	$(MAKE) test-core CXX=clang++ VENV=$(VENV)-clang

# The core tests, with each of jaxq's dependencies at the oldest version that pyproject.toml allows.
RESOLVE = $(RUN) -m uv pip compile --quiet --upgrade pyproject.toml --group nvrtc13
test-floors: $(VENV)/.pinned
	mkdir -p build
	$(RESOLVE) --extra gymnasium --resolution lowest-direct -o build/floors.in
	$(RESOLVE) --group dev --constraint build/floors.in -o build/floors.txt
	$(MAKE) test-core PINS=build/floors.txt VENV=$(VENV)-floors

lint: $(VENV)/.built
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports --no-cache

notebooks: $(VENV)/.built
	PATH="$(abspath $(VENV))/bin:$$PATH" jupyter execute notebooks/*.ipynb

bench: $(VENV)/.built
	$(RUN) -m benchmarks --output $(OUTPUT) $(if $(QUICK),--quick)

# Any warning fails the build. It runs the notebooks to show their output, unless QUICK=1.
docs: $(VENV)/.built $(VENV)/.docs
	rm -rf build/site
	PATH="$(abspath $(VENV))/bin:$$PATH" $(RUN) -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs \
		--doctree-dir build/doctrees $(if $(QUICK),--define nb_execution_mode=off) . build/site
	@echo "The manual is build/site/index.html."

wheel: $(VENV)/.pinned
	$(RUN) -m pip wheel --quiet --no-deps --wheel-dir dist .

COMPILE = $(RUN) -m uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
pins: $(VENV)/.pinned
	$(COMPILE) --group dev --group nvrtc13 --upgrade -o requirements/dev.txt
	$(COMPILE) --group dev --group nvrtc12 --upgrade -o requirements/dev-nvrtc12.txt
	$(COMPILE) --group dev --extra cuda12 --upgrade -o requirements/cuda12.txt
	$(COMPILE) --group dev --extra cuda13 --upgrade -o requirements/cuda13.txt
	$(RUN) -m uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group docs --constraint requirements/dev.txt --upgrade -o requirements/docs.txt

$(VENV)/.pinned: $(PINS)
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'jaxq needs Python 3.11 or newer: set PYTHON=.')"
	$(PYTHON) -m venv $(VENV)
	$(RUN) -m pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
	$(RUN) -m uv pip install --quiet --compile-bytecode --python $(RUN) -r $(PINS)
	touch $@

$(VENV)/.docs: $(VENV)/.pinned requirements/docs.txt
	$(RUN) -m uv pip install --quiet --python $(RUN) -r requirements/docs.txt
	touch $@

# Apart from the other packages, so that the other tests do not meet JAX's plug-in. It loads the NVRTC beside it.
STAND_IN_12 = nvidia-cuda-nvcc-cu12 nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12
STAND_IN_13 = nvidia-cuda-nvcc nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-nvvm
$(VENV)/.stand-in: $(VENV)/.pinned requirements/cuda$(NVRTC).txt
	rm -rf $(VENV)/stand-in
	$(RUN) -m uv pip install --quiet --python $(RUN) --no-deps --target $(VENV)/stand-in --constraint requirements/cuda$(NVRTC).txt \
		jax-cuda$(NVRTC)-pjrt jax-cuda$(NVRTC)-plugin $(STAND_IN_$(NVRTC)) nvidia-cuda-nvdisasm==$(NVDISASM_VERSION)
	touch $@

$(VENV)/.built: $(VENV)/.pinned pyproject.toml CMakeLists.txt $(wildcard jaxq/engines/native/*)
	$(RUN) -m uv pip install --quiet --python $(RUN) --no-deps --reinstall-package jaxq --editable .
	touch $@
