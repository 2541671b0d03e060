# Every target installs the tools that it needs; see scripts/with-tools.

PLUGINS := metal byoh byoh-enrolment noderef cloudstack proxmox
TEST_PLUGINS := probe

# A folder with the original projects' CRDs and templates; see docs/testing.md.
UPSTREAM ?= $(CAPWASM_UPSTREAM)
# Runs only the tests with this in their name.
ONLY ?=
# With UPSTREAM, a seed: the slowest scenarios run on one set of CRDs each.
SHARE ?=
# The cargo profile of dist/capwasm.
PROFILE ?= release

TARGET := $(or $(CARGO_TARGET_DIR),target)
CARGO := scripts/with-tools rust -- cargo
WASM := --locked --target wasm32-unknown-unknown --profile plugin
# Selecting one package would change its dependencies' features, and build Wasmtime again.
NATIVE := --locked --workspace
SCRIPTS := .ci/run $(wildcard scripts/* plugins/*/scripts/*.sh)

packages = $(addprefix --package capwasm-,$(1))
share = $(CARGO) test $(NATIVE) --test e2e -- --list | scripts/share '$(SHARE)'
skips = $(if $(UPSTREAM),$(if $(SHARE),$(share)),echo --skip ::upstream_)

.PHONY: help demo test lint dist build
.NOTPARALLEL:

help:
	@echo 'make demo   provision a cluster on a local control plane; KEEP=1 leaves it up'
	@echo 'make test   run every test; ONLY=name picks some, UPSTREAM=dir adds upstream CRDs'
	@echo 'make lint   check formatting, clippy, shellcheck and ruff'
	@echo 'make dist   build a release into dist/'
	@echo 'make build  build the programs and plugins that the tests run'

build:
	$(CARGO) build $(NATIVE) --bins
	$(CARGO) build $(WASM) $(call packages,$(PLUGINS) $(TEST_PLUGINS))

demo: build
	@scripts/with-tools kube -- $(TARGET)/debug/capwasm-demo $(if $(filter-out 0,$(KEEP)),--keep)

test: build
	skips=$$($(skips)) && \
	CAPWASM_UPSTREAM='$(abspath $(UPSTREAM))' scripts/with-tools rust kube clients xorriso netplan -- \
		cargo test $(NATIVE) --no-fail-fast -- $(ONLY) $$skips
	@$(if $(UPSTREAM),,echo "NOT RUN: the scenarios on upstream's CRDs. They need UPSTREAM=dir; see docs/testing.md.")

lint:
	$(CARGO) fmt --all --check
	scripts/with-tools shellcheck -- shellcheck $(SCRIPTS)
	scripts/with-tools ruff -- ruff check --no-cache tests
	scripts/with-tools ruff -- ruff format --no-cache --check tests
	$(CARGO) clippy $(NATIVE) --all-targets -- --deny warnings
	$(CARGO) clippy $(WASM) $(call packages,$(PLUGINS) $(TEST_PLUGINS)) -- --deny warnings

dist:
	$(CARGO) build $(NATIVE) --profile $(PROFILE) --bin capwasm --bin capwasm-sim
	$(CARGO) build $(WASM) $(call packages,$(PLUGINS))
	scripts/dist dist $(TARGET)/$(patsubst dev,debug,$(PROFILE)) $(TARGET)/wasm32-unknown-unknown/plugin $(PLUGINS)
