# Checks and builds the Python SDK, with its examples and its test plugins.
# Needs Python 3.11 or later. The other tools are installed into .capwasm/.

PYTHON ?= python3
OUT ?= $(CURDIR)/.capwasm/plugins

EXAMPLE := ../../plugins/examples/python
JOBS := ../../plugins/examples/jobs/python
DRILL := ../../tests/plugins/drill/python
LIBRARIES := ../../tests/plugins/libraries/python
SDK := $(shell find -L src -name '*.py' -o -name '*.wit') pyproject.toml

BIN := $(CURDIR)/.capwasm/venv/bin
BUILDER := .capwasm/venv/has-builder
CLIENTS := .capwasm/venv/has-clients
CHECKERS := .capwasm/venv/has-checkers
BINDINGS := .capwasm/bindings
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: lint test plugins

lint: $(CHECKERS) $(BINDINGS)
	$(BIN)/ruff check --no-cache . $(EXAMPLE) $(JOBS) $(DRILL) $(LIBRARIES)
	$(BIN)/ruff format --no-cache --check . $(EXAMPLE) $(JOBS) $(DRILL) $(LIBRARIES)
	$(BIN)/mypy src tests $(EXAMPLE)
	$(BIN)/mypy $(JOBS)
	$(BIN)/mypy $(DRILL)
	$(BIN)/mypy $(LIBRARIES)

test: $(CHECKERS)
	$(BIN)/pytest --quiet
	cd $(EXAMPLE) && $(BIN)/python -m unittest

PLUGINS := $(patsubst %,$(OUT)/%-python.wasm,example jobs drill libraries)

plugins: $(PLUGINS)

$(OUT)/example-python.%: PROJECT := $(EXAMPLE)
$(OUT)/jobs-python.%: PROJECT := $(JOBS)
$(OUT)/drill-python.%: PROJECT := $(DRILL)
$(OUT)/libraries-python.%: PROJECT := $(LIBRARIES)
$(OUT)/libraries-python.wasm: | $(CLIENTS)

$(OUT)/%.checksum: SOURCES = $(filter-out %/test_plugin.py,$(wildcard $(PROJECT)/*.py $(PROJECT)/*.txt)) $(SDK)
$(PLUGINS): %.wasm: %.checksum | $(BUILDER)
	cd $(PROJECT) && $(BIN)/python -m capwasm.build -o $(abspath $@)

$(BUILDER): pyproject.toml
	$(PYTHON) -m venv --clear .capwasm/venv
	$(INSTALL) --editable .
	touch $@

$(CLIENTS): $(LIBRARIES)/requirements.txt $(BUILDER)
	$(INSTALL) --no-compile --requirement $<
	touch $@

$(CHECKERS): requirements-dev.txt $(CLIENTS)
	$(INSTALL) --requirement requirements-dev.txt
	touch $@

$(BINDINGS): $(wildcard ../../wit/*.wit) $(BUILDER)
	rm -rf $@
	$(BIN)/componentize-py --quiet --wit-path ../../wit --world plugin bindings $@

include ../checksum.mk
