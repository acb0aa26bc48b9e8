PYTHON ?= python3
# The tests wait on servers a good deal, so even two cores keep three of them busy.
JOBS ?= 3
VENV ?= .venv
BIN := $(VENV)/bin
NODE_SERVERS := tests/servers/node
CONFORMANCE := tests/conformance
# The conformance suite needs Node 22 or later.
NODE ?= node

.PHONY: run test test-slow test-windows bench conformance install-check lint format golden screenshot node-servers clean

run: $(VENV)/.installed
	@# The interface needs a terminal. Without one, an example runs instead.
	@if [ -t 0 ] && [ -t 1 ] && [ -z "$$CI" ]; then $(BIN)/workbench demo; \
	else $(BIN)/workbench run --headless collections/first-test.yaml; fi

test: $(VENV)/.installed-dev node-servers
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m "not slow" $(ARGS)

test-slow: $(VENV)/.installed-dev node-servers
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m slow $(ARGS)

test-windows: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet uv
	UV=$(BIN)/uv tests/windows/wine.sh $(VENV)/windows -m pytest -n $(JOBS) --dist worksteal \
		--timeout 450 @tests/windows/lane.txt $(ARGS)

bench: $(VENV)/.installed node-servers
	$(BIN)/python -m benchmarks $(ARGS)

conformance: $(VENV)/.installed $(CONFORMANCE)/node_modules/.installed
	NODE="$(NODE)" $(BIN)/python $(CONFORMANCE)/run.py $(ARGS)

install-check: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet build pipx pre-commit uv
	$(BIN)/pytest tests/installing/check_install.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict mcp_workbench
	@# As if on Windows, where a POSIX-only call that is not guarded is an error.
	$(BIN)/mypy --strict mcp_workbench --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports --no-logo

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

golden: $(VENV)/.installed-dev
	UPDATE_GOLDEN=1 $(BIN)/pytest tests/cli/test_golden_output.py tests/tui/test_looks.py $(ARGS)

screenshot: $(VENV)/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m support.screenshot

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

node-servers:
	@if command -v npm >/dev/null; then $(MAKE) --no-print-directory --silent $(NODE_SERVERS)/node_modules/.installed; \
	else echo "npm was not found: the tests against Node servers will be skipped."; fi

%/node_modules/.installed: %/package.json
	cd $* && npm install --silent --no-package-lock --ignore-scripts
	touch $@

clean:
	rm -rf $(VENV) .peers $(NODE_SERVERS)/node_modules $(CONFORMANCE)/node_modules
	rm -rf .mypy_cache .ruff_cache .pytest_cache .import_linter_cache
