PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,gpu)

.PHONY: lab test lint notebooks docs

lab: $(VENV)/.has-lab$(GPU) $(VENV)/.tried-tosa
	$(BIN)/tosa-explore lab $(ARGS)

test: $(VENV)/.has-test$(GPU)
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.has-lint $(VENV)/.has-test$(GPU)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the notebooks again and stores them with their stills and no widget state.
notebooks: $(VENV)/.has-test$(GPU)
	$(BIN)/python tests/support/notebook_runner.py notebooks/*.ipynb

# Writes the list of supported ops from the rules.
docs: $(VENV)/.has-test$(GPU)
	$(BIN)/python tests/support/supported_ops.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stamp's name lists the extras that were installed. `lab` needs none.
comma := ,
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".$(if $(filter lab,$*),,[$(subst lab$(comma),,$*)])"
	touch "$@"

# tosa-tools has wheels for only some systems, and the lab works without it.
$(VENV)/.tried-tosa: $(VENV)/.has-lab$(GPU)
	$(INSTALL) --only-binary tosa-tools -e ".[tosa]" || echo "Going on without tosa-tools, which .tosa files and MLIR bytecode need."
	touch "$@"
