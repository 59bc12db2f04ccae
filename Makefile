PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Where CI is set, the suites refuse to fall back on emulated GPUs, so ask for them.
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --emulate 4xL4

.PHONY: bytecode install demo docs test test-all test-fast test-vllm test-sglang test-install accuracy lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/vram-harness run matrices/quickstart.yaml --emulate 4xL4

# Tests start hundreds of processes, and each would compile the source where none may save it.
bytecode: $(INSTALLED)
	$(BIN)/python -m compileall -q harness vram_harness

test: bytecode
	$(PYTEST)

test-all: bytecode
	$(PYTEST) --exhaustive -m "not vllm and not sglang"

test-fast: bytecode
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow and not vllm and not sglang and not install" tests

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py
	$(BIN)/python -m harness.matrix.schema

test-vllm: $(INSTALLED)
	$(BIN)/pytest tests/vllm -m vllm

test-sglang: $(INSTALLED)
	$(BIN)/pytest tests/sglang -m sglang

test-install: $(INSTALLED)
	$(BIN)/pytest tests/install -m install

accuracy: $(INSTALLED)
	$(BIN)/python benchmarks/accuracy/study.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/python docs/generate.py --check
	$(BIN)/mypy
