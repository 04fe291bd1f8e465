PYTHON ?= python3
AUDIO ?= examples/sample.flac
BIN := .venv/bin

# The path reaches the shell as a variable, so that no character in it is read as syntax.
unexport AUDIO
export DEMO_AUDIO := $(value AUDIO)

.PHONY: demo test lint setup
setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/hf-emotion predict -- "$$DEMO_AUDIO"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest
