# Checks and builds the Go SDK, with its examples, its test plugins and the LXD plugin.
# Needs Go 1.26 or later.

EXAMPLE := ../../plugins/examples/go
JOBS := ../../plugins/examples/jobs/go
LIBRARIES := ../../tests/plugins/libraries/go
DRILL := ../../tests/plugins/drill/go
LXD := ../../plugins/lxd
KIT := ../../host/kits/go/sdk
MODULES := . $(EXAMPLE) $(JOBS) $(DRILL) $(LXD)
WASM := GOOS=wasip1 GOARCH=wasm

sources = $(1)/go.mod $(filter-out %_test.go,$(shell find $(1) -name '*.go'))
build = cd $(1) && $(WASM) go build -trimpath -buildmode=c-shared -ldflags='-s -w' -o $@ . && touch $@

.PHONY: lint test plugins

lint:
	@unformatted=$$(gofmt -l $(MODULES) $(LIBRARIES)); test -z "$$unformatted" || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	for module in $(MODULES); do (cd $$module && go vet ./... && $(WASM) go vet -trimpath ./...) || exit 1; done
	cd $(LIBRARIES) && $(WASM) go vet -trimpath .
	@for file in $(call sources,.); do test -e $(KIT)/$$file || { echo "Link $$file into $(KIT)"; exit 1; }; done

test:
	go test ./...
	cd $(EXAMPLE) && go test ./...
	cd $(LXD) && go test ./...

plugins: $(patsubst %,$(OUT)/%.wasm,example-go jobs-go drill-go libraries-go lxd)

$(OUT)/example-go.wasm: $(call sources,.) $(call sources,$(EXAMPLE))
	$(call build,$(EXAMPLE))

$(OUT)/jobs-go.wasm: $(call sources,.) $(call sources,$(JOBS))
	$(call build,$(JOBS))

$(OUT)/libraries-go.wasm: $(call sources,.) $(call sources,$(LIBRARIES))
	$(call build,$(LIBRARIES))

$(OUT)/drill-go.wasm: $(call sources,.) $(call sources,$(DRILL))
	$(call build,$(DRILL))

$(OUT)/lxd.wasm: $(call sources,.) $(call sources,$(LXD))
	$(call build,$(LXD))
