# Checks and builds the Python SDK, with its example and its drill.
# Needs Python 3.11 or later. The other tools are installed into .capwasm/.

PYTHON ?= python3
OUT ?= $(CURDIR)/.capwasm/plugins

EXAMPLE := ../../plugins/examples/python
DRILL := ../../tests/plugins/drill/python
SDK := $(shell find -L src -name '*.py' -o -name '*.wit') pyproject.toml

BIN := $(CURDIR)/.capwasm/venv/bin
BUILDER := .capwasm/venv/has-builder
CHECKERS := .capwasm/venv/has-checkers
BINDINGS := .capwasm/bindings
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: lint test plugins

lint: $(CHECKERS) $(BINDINGS)
	$(BIN)/ruff check --no-cache . $(EXAMPLE) $(DRILL)
	$(BIN)/ruff format --no-cache --check . $(EXAMPLE) $(DRILL)
	$(BIN)/mypy src tests $(EXAMPLE)
	$(BIN)/mypy $(DRILL)

test: $(CHECKERS)
	$(BIN)/pytest --quiet
	cd $(EXAMPLE) && $(BIN)/python -m unittest

plugins: $(OUT)/example-python.wasm $(OUT)/drill-python.wasm

$(OUT)/example-python.checksum: SOURCES := $(EXAMPLE)/plugin.py $(SDK)
$(OUT)/example-python.wasm: $(OUT)/example-python.checksum | $(BUILDER)
	cd $(EXAMPLE) && $(BIN)/python -m capwasm.build -o $(abspath $@)

$(OUT)/drill-python.checksum: SOURCES := $(DRILL)/plugin.py $(SDK)
$(OUT)/drill-python.wasm: $(OUT)/drill-python.checksum | $(BUILDER)
	cd $(DRILL) && $(BIN)/python -m capwasm.build -o $(abspath $@)

$(BUILDER): pyproject.toml
	$(PYTHON) -m venv --clear .capwasm/venv
	$(INSTALL) --editable .
	touch $@

$(CHECKERS): requirements-dev.txt $(BUILDER)
	$(INSTALL) --requirement requirements-dev.txt
	touch $@

$(BINDINGS): $(wildcard ../../wit/*.wit) $(BUILDER)
	rm -rf $@
	$(BIN)/componentize-py --quiet --wit-path ../../wit --world plugin bindings $@

include ../checksum.mk
