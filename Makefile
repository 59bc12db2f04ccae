PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-vllm test-install accuracy lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/vram-harness run matrices/quickstart.yaml --emulate 4xL4

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

test-vllm: $(INSTALLED)
	$(BIN)/pytest tests/vllm -m vllm

test-install: $(INSTALLED)
	$(BIN)/pytest tests/install -m install

accuracy: $(INSTALLED)
	$(BIN)/python benchmarks/accuracy/study.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
