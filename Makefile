PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: setup demo test test-slow lint

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.synced: pyproject.toml $(wildcard packages/*/pyproject.toml) | $(UV)
	$(UV) sync --quiet --python .tools/bin/python
	touch $@

demo: setup
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: setup
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
