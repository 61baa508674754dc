PYTHON ?= python3
EXTRAS ?= test
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest lint generated bench

demo: $(VENV)/has-core
	$(BIN)/tracestore demo

test: $(VENV)/has-$(EXTRAS)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(PYTEST)

# The same tests, with the lower bounds in pyproject.toml as exact versions. They need a later openai.
test-oldest:
	mkdir -p .venv-oldest
	grep -oE '"[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' \
		| grep -vE '^(hatchling|openai)=' > .venv-oldest/constraints.txt
	$(MAKE) test VENV=.venv-oldest PIP='--constraint .venv-oldest/constraints.txt'

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: $(VENV)/has-core
	$(BIN)/python -m scripts.generate

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks.peers $(BENCH)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"tracestore needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	@echo "Installing tracestore in $(VENV) ..."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP) \
		--editable '.$(if $(filter core,$*),,[$*])'
	@touch $@
