PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt
comma := ,
# CuPy has a wheel for each major version of CUDA. CUDA 13 needs driver 580, and a GPU of compute capability 7.5.
GPU := $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
  | awk -F, 'NR == 1 && $$1 + 0 > 0 { print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5) ? ",gpu-cuda13" : ",gpu" }')
TESTING := $(VENV)/.has-test$(or $(GPU),$(comma)no-gpu)

.PHONY: lab test lint notebooks docs

lab: $(VENV)/.has-lab$(GPU) $(VENV)/.tried-tosa
	$(BIN)/tosa-explore lab $(ARGS)

test: $(TESTING)
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.has-lint $(TESTING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the notebooks again and stores them with their stills and no widget state.
notebooks: $(TESTING)
	$(BIN)/python tests/support/notebook_runner.py notebooks/*.ipynb

# Writes the list of supported ops from the rules.
docs: $(TESTING)
	$(BIN)/python tests/support/supported_ops.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stamp's name lists the extras that were installed. `lab` needs none.
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".$(if $(filter lab,$*),,[$(subst lab$(comma),,$*)])"
	touch "$@"

# tosa-tools has wheels for only some systems, and the lab works without it.
$(VENV)/.tried-tosa: $(VENV)/.has-lab$(GPU)
	$(INSTALL) --only-binary tosa-tools -e ".[tosa]" || echo "Going on without tosa-tools, which .tosa files and MLIR bytecode need."
	touch "$@"
