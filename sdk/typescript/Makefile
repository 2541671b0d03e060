# Checks and builds the TypeScript SDK, with its examples and its drill.
# Needs Node.js 20.19 or later, with npm.

ROOT := ../..
EXAMPLE := $(ROOT)/plugins/examples/typescript
JOBS := $(ROOT)/plugins/examples/jobs/typescript
DRILL := $(ROOT)/tests/plugins/drill/typescript
PROJECTS := sdk/typescript plugins/examples/typescript plugins/examples/jobs/typescript \
	tests/plugins/drill/typescript
INSTALLED := $(ROOT)/node_modules/.package-lock.json
BIN := $(abspath $(ROOT)/node_modules/.bin)
SDK := $(shell find bin build src wit/ -type f ! -path 'src/testing/*') tsconfig.base.json package.json \
	$(ROOT)/package-lock.json

OUT ?= $(abspath $(ROOT)/target/plugins)

.PHONY: lint test plugins
.DELETE_ON_ERROR:

lint: $(INSTALLED)
	cd $(ROOT) && $(BIN)/prettier --log-level warn --check $(PROJECTS) eslint.config.js
	cd $(ROOT) && for project in $(PROJECTS); do $(BIN)/tsc --project $$project || exit; done
	cd $(ROOT) && $(BIN)/eslint --max-warnings 0 $(PROJECTS) eslint.config.js

test: $(INSTALLED)
	node --import capwasm-sdk/register --test test/all.ts
	cd $(EXAMPLE) && npm test

plugins: $(OUT)/example-typescript.wasm $(OUT)/jobs-typescript.wasm $(OUT)/drill-typescript.wasm

$(OUT)/example-typescript.checksum: SOURCES := $(EXAMPLE)/plugin.ts $(SDK)
$(OUT)/example-typescript.wasm: $(OUT)/example-typescript.checksum | $(INSTALLED)
	$(BIN)/capwasm-componentize -o $@ $(EXAMPLE)/plugin.ts

$(OUT)/jobs-typescript.checksum: SOURCES := $(JOBS)/plugin.ts $(SDK)
$(OUT)/jobs-typescript.wasm: $(OUT)/jobs-typescript.checksum | $(INSTALLED)
	$(BIN)/capwasm-componentize -o $@ $(JOBS)/plugin.ts

$(OUT)/drill-typescript.checksum: SOURCES := $(wildcard $(DRILL)/*.ts) $(SDK)
$(OUT)/drill-typescript.wasm: $(OUT)/drill-typescript.checksum | $(INSTALLED)
	$(BIN)/capwasm-componentize -o $@ $(DRILL)/plugin.ts

$(INSTALLED): $(ROOT)/package-lock.json
	cd $(ROOT) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

include ../checksum.mk
