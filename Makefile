# Each target first installs what it needs into .venv. Choose the interpreter with PYTHON=...
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test-fast test test-slow test-all lint bench chaos schemas permissions constraints

demo: .venv/.sandbox
	PATH="$(CURDIR)/$(BIN):$$PATH" broker sandbox -- sh examples/best-model.sh

# tests/support/tiers.py gives the markers. Tests that use servers mostly wait, so they run in more
# processes than there are cores. Without cached bytecode, each process would compile its imports.
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --dist loadgroup --no-loadscope-reorder
PROCESSES ?= 4

test-fast: .venv/.dev
	$(PYTEST) -n 3 -m "not (control_plane or heavy or slow)"

test: .venv/.dev
	$(PYTEST) -n $(PROCESSES) -m "not slow"

# The real kubelet, the browser, chaos, other versions of everything, and release 1.
test-slow: .venv/.dev
	$(PYTEST) -n $(PROCESSES) -m slow

test-all: test test-slow

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The full run, then two that show the checker failing. See docs/internals/performance.md.
SEED ?= 1
CHAOS = $(BIN)/python -m benchmarks.chaos --seed $(SEED)
chaos: .venv/.sandbox
	$(CHAOS) --logs build/chaos
	$(CHAOS) --jobs 60 --faults 2 --only pause_worker_past_fence --without lease-check
	$(CHAOS) --jobs 60 --faults 2 --only lose_create_answers --without adoption

# PARTS="submit latency" runs only those.
bench: .venv/.sandbox
	$(BIN)/python -m benchmarks.speed $(PARTS)

schemas: .venv/.dev
	$(BIN)/python -m workers.admin.schemas

permissions: .venv/.dev
	$(BIN)/python -m workers.admin.accounts.chart >deploy/chart/permissions.yaml

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[dev]'
	build/pins/bin/pip freeze --exclude-editable >build/pins/constraints.txt
	mv build/pins/constraints.txt constraints.txt

.venv/.sandbox .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing kube-broker[$*] into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check \
		--constraint constraints.txt --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "kube-broker needs Python 3.11 or newer: try make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
