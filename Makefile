PYTHON ?= python3
CASE ?= cylinder
SEED ?= 0
RUN ?= runs/$(CASE)-$(shell date +%Y%m%d-%H%M%S)
RUN := $(RUN)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
LOWEST ?= .venv-lowest
NATIVE := adapters launch/cluster launch/test_build.py examples/test_control_cylinder.py

.PHONY: install bench case lint test test-lowest

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@

# Train an example, then judge it. ARGS goes to `drlcouple train`.
case: install
	@test -f "examples/$(CASE)/case.toml" || { echo "CASE is one of:" $$(ls examples); exit 2; }
	$(BIN)/drlcouple train examples/$(CASE)/case.toml --seed $(SEED) --out "$(RUN)" $(ARGS)
	$(if $(wildcard examples/$(CASE)/judge.py),$(BIN)/python -B examples/$(CASE)/judge.py,$(BIN)/drlcouple eval) "$(RUN)"

# ARGS names some of the benchmarks. They rewrite their tables in docs/, and want a quiet machine.
bench: .venv/installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks $(ARGS)

# Examples repeat each other's module names, so mypy takes them one at a time.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy drlcouple agents adapters/*/drlcouple_* benchmarks
	for folder in $(sort $(dir $(wildcard examples/*/*.py))); do $(BIN)/mypy $$folder || exit; done

test: lint
	$(BIN)/pytest $(PARALLEL) $(ARGS)

# With each bound of pyproject.toml as a pin. PYTHON=python3.10 adds the lowest Python.
# EXCEPT=torch keeps that package at its version in constraints.txt, for a mix of old and new.
test-lowest:
	test -x $(LOWEST)/bin/pip || $(PYTHON) -m venv $(LOWEST)
	sed -n 's/^ *"\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml | grep -v '^$(EXCEPT)==' > $(LOWEST)/pins.txt
	sed -n '/^$(EXCEPT)==/p' constraints.txt >> $(LOWEST)/pins.txt
	echo 'pyparsing<3.3' >> $(LOWEST)/pins.txt  # later ones warn of old Matplotlib's calls
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/pins.txt --editable '.[test]'
	$(LOWEST)/bin/pytest $(or $(ARGS),$(PARALLEL) -k 'not fenics' $(addprefix --ignore=tests/,$(NATIVE)))
