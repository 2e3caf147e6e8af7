PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The version that is tested. pyproject.toml leaves the choice open.
TORCH ?= torch==2.13.0

.PHONY: install demo test

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile "$(TORCH)" --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python examples/ganymede.py out/demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile
