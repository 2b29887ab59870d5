# Each target does its own set-up, inside the checkout. ARGS goes to the demo, or to pytest.

PYTHON ?= python3
BIN := .venv/bin
# Some tests run make, which must not inherit our flags. They start hundreds of Python processes,
# each of which would compile what it imports if bytecode were not kept.
PYTEST := env -u MAKEFLAGS -u MAKELEVEL -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest
# tests/suites.py says what is in each.
QUICK := $(addprefix test-,service library path)
SLOW := $(addprefix test-,labs line term pools amd faults sharing hub api pages installs frameworks kubernetes docker)
JOURNEYS := $(addprefix tests/,hub lab console labs packaging binder)
NODE_BIN := labextension/node_modules/.bin
CONSOLE := fracspawner/service/console/static
BENCHMARKS ?= overhead step shares meter starts lab history reports growth attach evening

# An editable install builds the native files and the Lab extension, so it depends on their sources.
BUILT_FROM := setup.cfg setup.py pyproject.toml fracspawner/units.js $(wildcard labextension/*.json) \
  $(shell find native labextension/src labextension/style labextension/schema -type f -not -path '*/build/*')

# A virtual environment holds its own path, so a checkout that was moved needs a new one.
MOVED := $(if $(wildcard .venv/home),$(if $(findstring <$(CURDIR)>,<$(file <.venv/home)>),,moved))

.PHONY: moved demo pytorch test $(QUICK) $(SLOW) test-journeys test-parts test-gpu test-histories
.PHONY: bench lint lint-console docs

demo: .venv/has-demo
	@exec $(BIN)/fracspawner demo --dir .demo $(ARGS)

# For the demo's pytorch.ipynb. It takes about 5 GB.
pytorch: .venv/has-demo
	$(BIN)/pip install --disable-pip-version-check torch==2.14.1 numpy

test: .venv/has-test
ifdef ARGS
	$(PYTEST) $(ARGS)
else
	@echo "Running the quick suites, two at a time. Each prints its results when it ends."
	@$(MAKE) --no-print-directory --jobs=2 --keep-going --output-sync $(QUICK)
endif

# test-frameworks installs the frameworks' CUDA builds into .tools, several gigabytes for each.
$(QUICK) $(SLOW): test-%: .venv/has-test
	$(PYTEST) --durations=5 --suite=$* $(ARGS)

# Between them, these two run every suite but those of the frameworks, the cluster and Docker.
test-journeys: .venv/has-test
	$(PYTEST) --durations=5 $(JOURNEYS)

test-parts: .venv/has-test
	$(PYTEST) --durations=5 $(addprefix --ignore=,$(JOURNEYS) tests/kubernetes tests/docker tests/frameworks)

# The fault simulation, at length. `make test-faults` runs its first few histories.
test-histories: .venv/has-test
	$(BIN)/python -m tests.faults.simulation $(ARGS)

# Installs nothing. PART names the parts or checks to run, RESULTS is the folder for their results,
# and ARGS takes the doctor's arguments. docs/hardware.md describes them.
test-gpu:
	$(MAKE) -C native library
	$(PYTHON) -m fracspawner.diagnose.acceptance $(addprefix --part=,$(PART)) \
	  $(if $(RESULTS),--results="$(RESULTS)") $(ARGS)

bench: .venv/has-test
	missed=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || missed=1; done; \
	  exit $$missed

lint: .venv/has-test lint-console
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	cd labextension && npm run lint

# The console's JavaScript, with the types of the API's answers made from the service's own routes.
# The Lab extension's lint reads those types too.
lint-console: .venv/has-test
	mkdir -p lint/console/build
	$(BIN)/python -c 'import json; from fracspawner.service.api.openapi import describe; print(json.dumps(describe()))' \
	  > lint/console/build/openapi.json
	$(NODE_BIN)/openapi-typescript lint/console/build/openapi.json -o lint/console/build/openapi.d.ts
	$(NODE_BIN)/tsc --project lint/console
	$(NODE_BIN)/eslint --config lint/console/eslint.config.mjs $(CONSOLE) fracspawner/units.js
	$(NODE_BIN)/prettier --config labextension/package.json --check $(CONSOLE) lint/console \
	  fracspawner/units.js fracspawner/server/static

docs: .venv/has-test
	$(BIN)/python -m docs.reference

.venv/has-%: $(BUILT_FROM) $(MOVED)
	@$(PYTHON) fracspawner/demo/preflight.py
	$(if $(MOVED),rm -rf .venv)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@pwd -P > .venv/home
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
