PYTHON ?= python3
EXTRAS ?= test
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo try agents test-agents test test-oldest lint generated bench

demo: $(VENV)/has-core
	$(BIN)/tracestore demo

# A shell in which the README's example runs against a scripted stand-in for a model.
try: $(VENV)/has-openai
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python examples/stand_in.py

test: $(VENV)/has-$(EXTRAS)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(PYTEST)

# The same tests, with the lower bounds in pyproject.toml as exact versions. They need a later openai.
test-oldest:
	mkdir -p .venv-oldest
	grep -oE '"[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' \
		| grep -vE '^(hatchling|openai)=' > .venv-oldest/constraints.txt
	$(MAKE) test VENV=.venv-oldest PIP='--constraint .venv-oldest/constraints.txt'

# Real harnesses for the tests, in environments of their own. CI installs only the first.
agents: .venv/agents/installed

test-agents: $(VENV)/has-test .venv/more-agents/installed
	npm install --silent --ignore-scripts --no-audit --no-fund --prefix .venv/more-agents/node \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3
	MORE_AGENTS=1 $(BIN)/python -m pytest -v tests/agents/test_agents.py \
		tests/agents/test_hosted.py::test_tau2 $(PYTEST)

.venv/%/installed: tests/agents/%.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv venv --quiet --no-python-downloads --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --no-python-downloads --python $(@D)/bin/python --requirement $<
	@touch $@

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
