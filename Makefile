PYTHON ?= python3
# The reference packages have no wheels for a later version.
PEER_PYTHON ?= python3.13
# GPU machines often have this version.
GPU_PYTHON ?= python3.12
# Draws the shapes of the benchmarks. SEED=7 on the command line repeats a run.
SEED := $(shell od -An -N2 -tu2 /dev/urandom | tr -d ' ')

BIN := .venv/bin
PEERS := .venv/peers
PY312 := .venv/py312
PYTEST := pytest -q --numprocesses=auto
NEED_EXTRAS := tests/extras src/xorcube/torch src/xorcube/backends/torch src/xorcube/backends/triton
WITHOUT_EXTRAS := $(addprefix --ignore=,$(NEED_EXTRAS))
# Without version bounds, which a peer's own bounds may contradict.
LIST_DEPENDENCIES := $(PYTHON) -c 'import tomllib; \
	project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*(requirement.split(">=")[0] for requirement in project["dependencies"]))'

.PHONY: demo test test-all test-triton test-py312 test-peers test-install lint docs bench bench-accuracy

demo: .venv/.base
	$(BIN)/xorcube study --out study

test: .venv/.dev
	$(BIN)/$(PYTEST) -m "not slow" $(WITHOUT_EXTRAS)

test-all: test .venv/.all
	$(BIN)/$(PYTEST) -m slow $(WITHOUT_EXTRAS)
	$(BIN)/$(PYTEST) $(NEED_EXTRAS)

test-triton: .venv/.all
	TRITON_INTERPRET=1 $(BIN)/$(PYTEST) -k triton tests/backends/test_conformance.py tests/extras/triton

test-py312: $(PY312)/.test
	PYTHONPATH=$(CURDIR)/src $(PY312)/bin/$(PYTEST) \
		tests/test_imports.py tests/serialization/test_model_files.py

test-peers: $(PEERS)/.references
	$(PEERS)/bin/pytest -q tests/peers/*.py

test-install:
	PYTHON=$(PYTHON) .ci/install

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The reference imports xorcube.torch. A clean build reports the warnings of every page.
docs: .venv/.docs
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

# Each script records its tables in benchmarks/results, from which the docs' tables are generated.
bench: $(PEERS)/.benchmarks .venv/.base
	set -e; for script in "width.py $(SEED)" "speed.py $(SEED)" "cnn_speed.py $(SEED)" \
		"stream_speed.py $(SEED)" table_speed.py codec_speed.py states.py; \
		do $(PEERS)/bin/python benchmarks/$$script; done
	$(BIN)/python benchmarks/commands.py $(SEED)
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/update_docs.py

# MNIST=mnist, or a directory of IDX files, adds the tables that need it.
bench-accuracy: $(PEERS)/.benchmarks
	set -e; for name in regression stream_tasks real_series codec_accuracy world state_nulls; \
		do $(PEERS)/bin/python benchmarks/$$name.py; done
	set -e; for name in $(if $(MNIST),defaults recipes robust large); \
		do $(PEERS)/bin/python benchmarks/$$name.py $(MNIST); done
	$(PEERS)/bin/python benchmarks/update_docs.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e . --group dev
	@touch $@

.venv/.all: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dask,torch]" --group dev
	@touch $@

.venv/.docs: .venv/.all
	$(BIN)/pip install -q --group docs
	@touch $@

# PYENV_VERSION overrides .python-version, which hides other versions from pyenv's users.
$(PEERS)/bin/pip: CREATE_VENV := PYENV_VERSION=3.13 $(PEER_PYTHON) -m venv
$(PY312)/bin/pip: CREATE_VENV := PYENV_VERSION=3.12 $(GPU_PYTHON) -m venv
$(PEERS)/bin/pip $(PY312)/bin/pip: %/bin/pip:
	$(CREATE_VENV) --upgrade-deps $*

$(PEERS)/.references $(PEERS)/.benchmarks: $(PEERS)/.%: pyproject.toml | $(PEERS)/bin/pip
	$(PEERS)/bin/pip install -q $$($(LIST_DEPENDENCIES)) --group test --group $*
	$(PEERS)/bin/pip install -q --no-deps --ignore-requires-python -e .
	@touch $@

$(PY312)/.test: pyproject.toml | $(PY312)/bin/pip
	$(PY312)/bin/pip install -q $$($(LIST_DEPENDENCIES)) --group test
	@touch $@
