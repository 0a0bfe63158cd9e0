PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow lint bench

demo: .venv/has-core
	$(BIN)/tensorfmt build examples/dumps/dataset.toml
	$(BIN)/tensorfmt head examples/dumps/out -n 2

test: .venv/has-test
	$(BIN)/pytest -n 2 --dist worksteal

test-slow: .venv/has-slow
	$(BIN)/pytest -m slow -n 2 --dist worksteal

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench
	@# LitData would bring torchvision and a CUDA build of torch, and reads without them.
	$(INSTALL) --no-deps litdata lightning-utilities tifffile
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	touch $@
