PYTHON ?= python3
VENV ?= .venv
CORES ?= all
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PYTEST := $(BIN)/pytest -n 2 --dist worksteal
BENCHMARK_STARTS := tests/benchmarks/test_starting.py
END_TO_END := tests/pipeline/test_commands.py tests/pipeline/test_docs.py \
	tests/api/search/test_searching.py tests/rollouts/test_cluster.py

.PHONY: run test test-end-to-end test-quick test-benchmarks quality lint format setup

run: $(READY)
	$(BIN)/brl run --cores $(CORES) $(or $(ARGS),experiment=quick)

test: $(READY)
	$(PYTEST) $(addprefix --ignore ,$(BENCHMARK_STARTS) $(END_TO_END)) $(ARGS)

test-end-to-end: $(READY)
	$(PYTEST) $(END_TO_END) $(ARGS)

test-quick: $(READY)
	$(PYTEST) -m "not slow" $(ARGS)

test-benchmarks: $(READY)
	$(PYTEST) $(BENCHMARK_STARTS) $(ARGS)

quality: $(READY)
	$(BIN)/python -m benchmarks.quality $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("budgeted-rl needs Python 3.11 to 3.13: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -c constraints.txt -e ".[all,dev]"
	touch $@
