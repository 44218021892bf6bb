PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test check

run: .venv/app-installed
	$(BIN)/python app.py $(ARGS)

test: .venv/dev-installed
	$(BIN)/python -m pytest $(ARGS)

check: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/app-installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/dev-installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ .venv/app-installed
