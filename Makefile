# Each target does its own set-up, inside the checkout. ARGS goes to the demo, or to pytest.

PYTHON ?= python3
BIN := .venv/bin
# Some tests run make, which must not inherit our flags.
PYTEST := env -u MAKEFLAGS -u MAKELEVEL $(BIN)/python -m pytest
JOURNEYS := $(addprefix tests/,hub lab console labs packaging binder)
BENCHMARKS ?= overhead shares meter starts lab history

# An editable install builds the native files and the Lab extension, so it depends on their sources.
BUILT_FROM := setup.cfg setup.py pyproject.toml $(wildcard labextension/*.json) \
  $(shell find native labextension/src labextension/style labextension/schema -type f -not -path '*/build/*')

# A virtual environment holds its own path, so a checkout that was moved needs a new one.
MOVED := $(if $(wildcard .venv/home),$(if $(findstring <$(CURDIR)>,<$(file <.venv/home)>),,moved))

.PHONY: moved demo test test-journeys test-parts test-frameworks test-gpu test-kubernetes test-histories bench lint docs

demo: .venv/has-demo
	@exec $(BIN)/fracspawner demo --dir .demo $(ARGS)

# Much of the tests' time is waiting, so two halves run side by side.
test: .venv/has-test
ifdef ARGS
	$(PYTEST) $(ARGS)
else
	@echo "Running the tests in two halves. Each prints its results when it ends."
	@$(MAKE) --no-print-directory --jobs=2 --keep-going --output-sync test-journeys test-parts
endif

test-journeys: .venv/has-test
	$(PYTEST) --durations=5 $(JOURNEYS)

test-parts: .venv/has-test
	$(PYTEST) --durations=5 $(addprefix --ignore=,$(JOURNEYS) tests/kubernetes tests/frameworks)

test-kubernetes: .venv/has-test
	$(PYTEST) tests/kubernetes $(ARGS)

# Installs the frameworks' CUDA builds into .tools, which takes several gigabytes each.
test-frameworks: .venv/has-test
	$(PYTEST) tests/frameworks $(ARGS)

# The fault simulation, at length. `make test` runs its first few histories.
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

lint: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cd labextension && npm run lint
	cd labextension && npx prettier --config package.json --check \
	  '../fracspawner/service/pages/static/**/*.{js,css}'

docs: .venv/has-test
	$(BIN)/python -m docs.reference

.venv/has-%: $(BUILT_FROM) $(MOVED)
	@$(PYTHON) fracspawner/demo/preflight.py
	$(if $(MOVED),rm -rf .venv)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@pwd -P > .venv/home
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
