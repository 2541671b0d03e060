# Every target installs the tools that it needs; see scripts/with-tools.

PLUGINS := metal byoh byoh-enrolment noderef cloudstack proxmox
TEST_PLUGINS := probe example-rust jobs-rust drill-rust libraries-rust
# The languages other than Rust. Each has sdk/LANGUAGE/Makefile, with the targets plugins, test and lint.
LANGUAGES := go python typescript

# A folder with the original projects' CRDs and templates; see tests/README.md.
UPSTREAM ?= $(CAPWASM_UPSTREAM)
# A folder with the original programs, for test-originals; see tests/README.md.
ORIGINALS ?=
# Runs only the tests with this in their name.
ONLY ?=
# With the value `real`, every scenario runs on a real API server instead of the simulator.
API_SERVER ?= $(CAPWASM_API_SERVER)
# How many tests run at once. Most of them mostly wait, so there are more threads than cores.
THREADS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN) + 2)))
# The seed of the fault suite and the soak. It also picks the crash points that `check` tries.
SEED ?= 0
# Arguments for the benchmark; see tests/bench/README.md.
BENCH ?=
# The cargo profile of dist/capwasm.
PROFILE ?= release

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
CARGO := scripts/with-tools rust -- cargo
WASM := --locked --target wasm32-unknown-unknown --profile plugin
# Selecting one package would change its dependencies' features, and build Wasmtime again.
NATIVE := --locked --workspace
SCRIPTS := .ci/run tests/e2e/proxmox_ve/as-root $(wildcard scripts/* plugins/*/scripts/*.sh tests/real/site/* tests/real/byoh/* tests/real/vm/usr/local/sbin/*)
# A site has no route out, so every tool is installed beforehand. Only what runs in it needs root.
SITE_TOOLS := scripts/with-tools rust go kube ca-roots mmdebstrap xorriso registry --
REAL_TESTS := $(SITE_TOOLS) cargo test $(NATIVE) --test real --config 'target."cfg(unix)".runner="tests/real/site/run"'
# Panic messages name the sources of dependencies and generated code, which would make a release's
# bytes depend on where it was built.
REMAP_PATHS := --config 'build.rustflags = [ \
	"--remap-path-prefix=$(abspath $(or $(CARGO_HOME),$(HOME)/.cargo))=/cargo", \
	"--remap-path-prefix=$(TARGET)=/target"]'

# The host embeds the SDKs' folders, and would be built again for each stray file in them.
export PYTHONDONTWRITEBYTECODE := 1

in_each_sdk = for language in $(LANGUAGES); do \
	scripts/with-tools go python node -- $(MAKE) -C sdk/$$language $(1) || exit; done
crates = $(addprefix --package capwasm-,$(1))
keep = $(if $(filter-out 0,$(KEEP)),--keep)
skip_upstream = $(if $(UPSTREAM),,--skip ::upstream_)

.PHONY: help demo demo-real playground test test-real test-originals soak bench lint dist packages test-packages
.PHONY: build programs sdk-plugins
.NOTPARALLEL:

help:
	@echo 'make demo        provision a cluster on a local control plane; KEEP=1 leaves it up'
	@echo 'make demo-real   as root: boot a cluster of real nodes on LXD; KEEP=1 leaves it up'
	@echo 'make playground  start a control plane and a host for a plugin of your own'
	@echo 'make test        run the tests; ONLY=name picks some, UPSTREAM=dir adds upstream CRDs'
	@echo 'make test-real   as root: run the host in Pods, and boot real nodes with each provider'
	@echo 'make test-originals ORIGINALS=dir  run beside the real Cluster API and original providers'
	@echo 'make soak        run the fault suite for 20 minutes, and show what the host holds'
	@echo 'make bench       measure speed and size, for hours; BENCH=--help shows how to pick'
	@echo 'make lint        run the formatters, linters and type checkers'
	@echo 'make dist        build a release into dist/'
	@echo 'make packages    pack the command and the SDKs into dist/packages; test-packages tries them'
	@echo 'make build       build the programs and plugins that the tests run'

programs:
	$(CARGO) build $(NATIVE) --bins

sdk-plugins:
	mkdir -p $(TARGET)/plugins
	$(call in_each_sdk,plugins OUT=$(TARGET)/plugins)

build: sdk-plugins programs
	$(CARGO) build $(WASM) $(call crates,$(PLUGINS) $(TEST_PLUGINS))

demo: programs
	$(CARGO) build $(WASM) $(call crates,$(PLUGINS))
	@scripts/with-tools kube -- $(TARGET)/debug/capwasm-demo $(keep)

demo-real: programs
	mkdir -p $(TARGET)/plugins
	scripts/with-tools go -- $(MAKE) -C sdk/go $(TARGET)/plugins/lxd.wasm OUT=$(TARGET)/plugins
	@$(SITE_TOOLS) tests/real/site/run $(TARGET)/debug/capwasm-demo-real $(keep)

playground: programs
	@scripts/with-tools kube -- $(TARGET)/debug/capwasm-demo --empty

test: build
	$(if $(ONLY),,$(call in_each_sdk,test))
	CAPWASM_API_SERVER='$(API_SERVER)' CAPWASM_SEED='$(SEED)' CAPWASM_UPSTREAM='$(abspath $(UPSTREAM))' \
		scripts/with-tools rust go python node kube helm clients curl xorriso netplan registry ca-roots -- \
		cargo test $(NATIVE) --no-fail-fast -- --test-threads $(THREADS) $(ONLY) $(skip_upstream)
	@$(if $(UPSTREAM),,echo "NOT RUN: the scenarios on upstream's CRDs. They need UPSTREAM=dir; see tests/README.md.")
	@echo 'NOT RUN: the scenarios on real nodes, and those beside the original programs. See make help.'

test-real: build
	@$(CARGO) test $(NATIVE) --test real -- --list $(ONLY) | grep ': test$$' || \
		{ echo 'No scenario has "$(ONLY)" in its name.'; exit 2; }
	$(REAL_TESTS) -- --test-threads 1 $(ONLY)

# The originals listen on every interface, so they get a network that has only loopback.
test-originals: sdk-plugins programs
	@test -d '$(ORIGINALS)' || { echo 'ORIGINALS must name a folder; see tests/README.md.'; exit 2; }
	$(CARGO) build $(WASM) $(call crates,$(PLUGINS))
	$(CARGO) test $(NATIVE) --test e2e --no-run
	CAPWASM_ORIGINALS='$(abspath $(ORIGINALS))' scripts/with-tools rust kube ca-roots -- \
		unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - \
		cargo test $(NATIVE) --offline --test e2e -- --ignored $(or $(ONLY),originals::) --skip soak --skip proxmox_ve::
	CAPWASM_ORIGINALS='$(abspath $(ORIGINALS))' scripts/with-tools rust kube xorriso -- \
		cargo test $(NATIVE) --test e2e --config 'target."cfg(unix)".runner="tests/e2e/proxmox_ve/as-root"' -- \
		--ignored $(or $(ONLY),proxmox_ve::) --skip originals:: --skip soak
	CAPWASM_ORIGINALS='$(abspath $(ORIGINALS))' $(REAL_TESTS) -- --ignored $(or $(ONLY),original_agent)

soak: programs
	$(CARGO) build $(WASM) $(call crates,$(PLUGINS))
	CAPWASM_SEED='$(SEED)' scripts/with-tools rust kube -- \
		cargo test $(NATIVE) --test e2e -- --ignored --nocapture faults::soak

bench: sdk-plugins
	$(CARGO) build $(NATIVE) --release --bin capwasm --bin capwasm-bench
	$(CARGO) build $(WASM) $(call crates,$(PLUGINS) $(TEST_PLUGINS))
	@CAPWASM_UPSTREAM='$(abspath $(UPSTREAM))' scripts/with-tools kube -- \
		$(TARGET)/release/capwasm-bench $(BENCH)

lint:
	$(CARGO) fmt --all --check
	scripts/with-tools shellcheck -- shellcheck $(SCRIPTS)
	scripts/with-tools shellcheck actionlint -- actionlint .github/workflows/*.yaml
	scripts/with-tools ruff -- ruff check --no-cache tests
	scripts/with-tools ruff -- ruff format --no-cache --check tests
	$(call in_each_sdk,lint)
	scripts/with-tools go -- sh -ec 'cd tests/real/programs; test -z "$$(gofmt -d . | tee /dev/stderr)"; \
		CGO_ENABLED=0 go vet -gcflags=all=-dwarf=false ./...'
	$(CARGO) clippy $(NATIVE) --all-targets --test real -- --deny warnings
	$(CARGO) clippy $(WASM) $(call crates,$(PLUGINS) $(TEST_PLUGINS)) -- --deny warnings

dist: sdk-plugins
	$(CARGO) build $(NATIVE) --profile $(PROFILE) --bin capwasm --bin capwasm-sim \
		$(if $(filter release,$(PROFILE)),$(REMAP_PATHS))
	$(CARGO) build $(WASM) $(call crates,$(PLUGINS) example-rust)
	scripts/with-tools kubectl -- scripts/dist dist $(TARGET) $(patsubst dev,debug,$(PROFILE)) \
		$(PLUGINS) lxd $(addprefix example-,rust $(LANGUAGES))

packages:
	scripts/with-tools rust python node -- scripts/packages dist/packages

test-packages: packages
	scripts/with-tools rust go python node -- \
		scripts/try-packages dist/packages --profile $(PROFILE)
