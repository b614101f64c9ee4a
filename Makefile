# Each target sets up what it needs, in $(VENV). QUICK=1 gives any experiment a small budget.
PYTHON ?= python3
VENV ?= .venv
OUTPUT ?= output
UV_VERSION = 0.13.15
GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q GPU && echo yes)
PINS = requirements/$(if $(GPU),cuda,dev).txt
EXPERIMENTS = figure1 figure2 figure3 convergence constant_clt bias_expansion error_split bias_order ties \
	averaged_clt clt_dependence functional_clt sandwich predicted_bias advice coverage
RUN = $(VENV)/bin/python

.PHONY: figures report $(EXPERIMENTS) test test-core test-gpu lint notebooks bench docs wheel pins

figures report $(EXPERIMENTS): $(VENV)/.built
	$(RUN) -m experiments $@ --output $(OUTPUT) $(if $(QUICK),--quick)

test: $(VENV)/.built
	$(RUN) -m pytest -n 2

test-core: $(VENV)/.built
	$(RUN) -m pytest -n 2 -m "not slow"

# Where $(PYTHON) already has JAX, pytest and cuda.core, this builds against them and needs no network.
test-gpu:
	@if $(PYTHON) -c "import jax, pytest, cuda.core, scikit_build_core" 2>/dev/null; then \
		$(MAKE) test-gpu-in ENGINE_PYTHON=$(PYTHON); \
	else \
		$(MAKE) $(VENV)/.built && $(RUN) -m pytest tests/engines --require-gpu; \
	fi

.PHONY: test-gpu-in
test-gpu-in:
	rm -rf build/gpu
	$(ENGINE_PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --target build/gpu .
	PYTHONPATH=build/gpu $(ENGINE_PYTHON) -m pytest tests/engines --require-gpu

lint: $(VENV)/.built
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

notebooks: $(VENV)/.built
	PATH="$(abspath $(VENV))/bin:$$PATH" jupyter execute notebooks/*.ipynb

bench: $(VENV)/.built
	$(RUN) -m benchmarks --output $(OUTPUT) $(if $(QUICK),--quick)

docs: $(VENV)/.built
	$(RUN) docs/build_reference.py

wheel: $(VENV)/.pinned
	$(RUN) -m pip wheel --quiet --no-deps --wheel-dir dist .

COMPILE = $(RUN) -m uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
pins: $(VENV)/.pinned
	$(COMPILE) --group dev --upgrade -o requirements/dev.txt
	$(COMPILE) --extra cuda --group dev --upgrade -o requirements/cuda.txt

$(VENV)/.pinned: $(PINS)
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'jaxq needs Python 3.11 or newer: set PYTHON=.')"
	$(PYTHON) -m venv $(VENV)
	$(RUN) -m pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
	$(RUN) -m uv pip install --quiet --compile-bytecode --python $(RUN) -r $(PINS)
	touch $@

$(VENV)/.built: $(VENV)/.pinned pyproject.toml CMakeLists.txt $(wildcard jaxq/native/*)
	$(RUN) -m uv pip install --quiet --python $(RUN) --no-deps --reinstall-package jaxq --editable .
	touch $@
