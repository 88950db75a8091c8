PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint bench screenshots clean

demo: $(READY)
	@$(BIN)/looptop demo $(ARGS)

test: $(READY)-dev
	$(BIN)/pytest $(ARGS)

lint: $(READY)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshots: $(READY)-dev
	$(BIN)/python -m tools.screenshots

clean:
	rm -rf .venv .ci/tools dist

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("looptop needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@$(BIN)/python -m compileall -q tui
	@touch $@

$(READY)-dev: $(READY)
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
