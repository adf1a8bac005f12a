PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test test-all lint

train: .venv/installed
	$(BIN)/python train.py $(ARGS)

test: .venv/installed-for-tests
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow" $(ARGS)

test-all: .venv/installed-for-tests
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e .
	touch $@

.venv/installed-for-tests: .venv/installed
	$(BIN)/python -m pip install -e ".[test]"
	touch $@
