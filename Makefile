# ARGS goes to the app or to pytest. TORCH=cpu, or a CUDA build such as TORCH=cu126, chooses the PyTorch to install.
SUITABLE := import sys; sys.exit(sys.version_info < (3, 15))
CANDIDATES := python3 python3.15
PYTHON ?= $(shell for name in $(CANDIDATES); do $$name -c '$(SUITABLE)' 2>/dev/null && echo $$name && break; done)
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

# A .venv that is missing, half made or of too old a Python is made anew.
ifneq ($(shell $(BIN)/python -c 'import pip; $(SUITABLE)' 2>/dev/null && echo usable),usable)
.PHONY: $(BIN)/python .venv/app-installed .venv/dev-installed
endif

$(BIN)/python:
	@"$(PYTHON)" -c '$(SUITABLE)' 2>/dev/null || { \
	  echo "medvqa needs Python 3.15 or later: install it from python.org, or name it with PYTHON=/path/to/python." >&2; \
	  exit 1; }
	"$(PYTHON)" -m venv --clear .venv

.venv/app-installed: requirements.txt pyproject.toml $(TORCH:%=.venv/torch-%) | $(BIN)/python
	$(BIN)/python -m pip install -e .
	$(BIN)/python -m pip install --quiet pyjpegls || echo "JPEG-LS files won't open, since pyjpegls needs a C++ compiler."
	touch $@

.venv/dev-installed: requirements.txt pyproject.toml $(TORCH:%=.venv/torch-%) | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ .venv/app-installed

# pip would count another build of the same version as installed.
.venv/torch-%: | $(BIN)/python
	rm -f .venv/torch-* .venv/*-installed
	$(BIN)/python -m pip uninstall --yes --quiet torch torchvision
	$(BIN)/python -m pip install torch torchvision --index-url https://download.pytorch.org/whl/$*
	touch $@
