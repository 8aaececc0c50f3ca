PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Every job would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-slow test-oldest measured bench gpu lint format

demo: $(INSTALLED)
	@$(BIN)/metamargin run demo

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

# The numerical tests on the oldest torch that pyproject.toml admits, with deprecations as errors.
OLDEST ?= .venv/oldest
test-oldest:
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet '.[dev]' \
		$$(sed -nE 's/.*"(torch[a-z]*)>=([0-9.]+)".*/\1==\2.*/p' pyproject.toml)
	$(OLDEST)/bin/pytest --numprocesses 2 --ignore tests/workflow \
		-W error::DeprecationWarning -W error::FutureWarning

# The tables and figures of the studies that ship with the project, from their records.
measured: $(INSTALLED)
	$(BIN)/metamargin rebuild results/measured/*/

# make bench ARGS="--source DIR --only proto_net"
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# With the libraries that $(PYTHON) has: a GPU machine often brings its own torch.
gpu:
	PYTHONPATH=workflow $(PYTHON) -m benchmarks.gpu $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

format: $(INSTALLED)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/snakefmt Snakefile workflow

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "metamargin needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
