PYTHON ?= python3
AUDIO ?= examples/sample.flac
VENV ?= .venv
BIN := $(VENV)/bin

# The path reaches the shell as a variable, so that no character in it is read as syntax.
unexport AUDIO
export DEMO_AUDIO := $(value AUDIO)

.PHONY: demo test lint setup
setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/hf-emotion predict -- "$$DEMO_AUDIO"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
