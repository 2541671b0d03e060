# Checks and builds the Go SDK, with its example, its drill and the LXD plugin.
# Needs Go 1.26 or later.

EXAMPLE := ../../plugins/examples/go
DRILL := ../../tests/plugins/drill/go
LXD := ../../plugins/lxd
KIT := ../../host/kits/go/sdk
MODULES := . $(EXAMPLE) $(DRILL) $(LXD)
WASM := GOOS=wasip1 GOARCH=wasm

sources = $(1)/go.mod $(filter-out %_test.go,$(shell find $(1) -name '*.go'))
build = cd $(1) && $(WASM) go build -trimpath -buildmode=c-shared -ldflags='-s -w' -o $@ . && touch $@

.PHONY: lint test plugins

lint:
	@unformatted=$$(gofmt -l $(MODULES)); test -z "$$unformatted" || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	for module in $(MODULES); do (cd $$module && go vet ./... && $(WASM) go vet -trimpath ./...) || exit 1; done
	@for file in $(call sources,.); do test -e $(KIT)/$$file || { echo "Link $$file into $(KIT)"; exit 1; }; done

test:
	go test ./...
	cd $(EXAMPLE) && go test ./...
	cd $(LXD) && go test ./...

plugins: $(OUT)/example-go.wasm $(OUT)/drill-go.wasm $(OUT)/lxd.wasm

$(OUT)/example-go.wasm: $(call sources,.) $(call sources,$(EXAMPLE))
	$(call build,$(EXAMPLE))

$(OUT)/drill-go.wasm: $(call sources,.) $(call sources,$(DRILL))
	$(call build,$(DRILL))

$(OUT)/lxd.wasm: $(call sources,.) $(call sources,$(LXD))
	$(call build,$(LXD))
