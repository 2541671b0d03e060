package capwasm_test

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

type Rack struct {
	capwasm.Object
	Spec struct {
		Size   int64                 `json:"size" default:"42"`
		Note   string                `json:"note,omitempty"`
		Slots  []Slot                `json:"slots,omitempty"`
		Bays   []Bay                 `json:"bays,omitempty"`
		Holder *Slot                 `json:"holder,omitempty"`
		Spare  Slot                  `json:"spare,omitzero"`
		Picks  capwasm.LabelSelector `json:"picks,omitzero"`
	} `json:"spec"`
	Status struct {
		Count int `json:"count,omitempty"`
	} `json:"status,omitzero"`
}

type Slot struct {
	Name string `json:"name,omitempty"`
	Used bool   `json:"used,omitempty"`
}

type Bay struct {
	Name string `json:"name"`
	Slot Slot   `json:"slot,omitzero"`
}

const subject = "dc/r1"

var (
	rackKind  = capwasm.KindOf("dc.test/v1", "Rack")
	shelfKind = capwasm.Kind{Group: "dc.test", Version: "v1", Name: "Shelf", Resource: "shelves"}
	// shelves is a client for Shelves, which have the same fields as a Rack.
	shelves = capwasm.NewClient[*Rack](shelfKind)
)

type step = func(context.Context, *capwasm.Pass, *Rack) error

func load(t *testing.T, plugin capwasm.Plugin) *capwasmtest.Host {
	t.Helper()
	return capwasmtest.New(t, func(struct{}) (*capwasm.Plugin, error) { return &plugin, nil }, nil)
}

// withRack returns a host with one Rack that has these fields, and a plugin that may do anything to
// Shelves.
func withRack(t *testing.T, fields string, reconcile step) *capwasmtest.Host {
	t.Helper()
	rule := shelfKind.Rule("*")
	rule.Resources = append(rule.Resources, "shelves/status")
	host := load(t, capwasm.Plugin{
		Controllers: []*capwasm.Controller{capwasm.NewController(rackKind, capwasm.Reconciler[*Rack]{Reconcile: reconcile})},
		Permissions: capwasm.Permissions{Management: []capwasm.Rule{rule}},
	})
	host.Management.Add(rackKind, subject, fields)
	return host
}

// inPass returns a host with one Rack whose pass runs body.
func inPass(t *testing.T, body func(context.Context) error) *capwasmtest.Host {
	t.Helper()
	return withRack(t, `{}`, func(ctx context.Context, _ *capwasm.Pass, _ *Rack) error { return body(ctx) })
}

func finish(t *testing.T, host *capwasmtest.Host) capwasmtest.Result {
	t.Helper()
	result := host.Reconcile("Rack", subject)
	if !result.Done {
		t.Fatalf("the pass is not done: %+v", result)
	}
	return result
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func equalJSON(t *testing.T, got, want string) {
	t.Helper()
	equal(t, parse(t, got), parse(t, want))
}

func parse(t *testing.T, text string) (tree any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return tree
}

func mentions(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q does not mention %q", text, part)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
