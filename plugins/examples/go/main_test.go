package main

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

const (
	kind    = "ExampleMachine"
	web     = "default/web"
	mark    = "default/web/5eed"
	booting = `[{"id": "vm-7", "label": "default/web/5eed"}]`
)

// newHost returns a fake host with one machine, whose service gives these responses in order.
// methods collects the method of each request.
func newHost(t *testing.T, answers ...string) (host *capwasmtest.Host, methods *[]string) {
	host, methods = capwasmtest.New(t, plugin, nil), new([]string)
	host.Management.AddMachine(kind, web, `{"image": "debian-13", "credentials": {"name": "service"}}`, "join")
	host.Management.Patch(kind, web, `{"metadata": {"annotations": {"capwasm.cluster.x-k8s.io/mark": "`+mark+`"}}}`)
	host.Management.AddSecret("default/service", map[string]string{"url": "https://vms.test", "token": "t0k"})
	host.Serve("https://vms.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if label := r.URL.Query().Get("label"); r.Method == "POST" && label != mark {
			t.Errorf("the label is %q, want %q", label, mark)
		}
		w.Header().Set("X-Installation", "north")
		io.WriteString(w, answers[len(*methods)])
		*methods = append(*methods, r.Method)
	}))
	return host, methods
}

// expectPasses runs one pass for each reason, and checks that it ends with that reason. An empty
// reason means that the pass must be done.
func expectPasses(t *testing.T, host *capwasmtest.Host, reasons ...string) {
	t.Helper()
	for _, reason := range reasons {
		if result := host.Reconcile(kind, web); result.Reason != reason || result.Done != (reason == "") {
			t.Fatalf("want the reason %q, got %+v", reason, result)
		}
	}
}

func TestAMachineIsProvisionedOnceItsVMHasAnAddress(t *testing.T) {
	host, _ := newHost(t, `[]`, `{"id": "vm-7"}`, `[{"id": "vm-7", "label": "default/web/5eed", "ip": "10.0.0.7"}]`)
	expectPasses(t, host, "Booting", "")

	for path, want := range map[string]string{
		"spec.providerID":  `"example://vm-7"`,
		"status.addresses": `[{"address":"10.0.0.7","type":"InternalIP"}]`,
	} {
		if got := host.Management.Field(kind, web, path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestALostReplyMakesNoSecondVM(t *testing.T) {
	host, methods := newHost(t, `[]`, `{"id": "vm-7"}`, booting)
	host.FailNext("POST", capwasm.CodeUnknownOutcome)
	expectPasses(t, host, "UnknownOutcome", "Booting")

	if want := []string{"GET", "POST", "GET"}; !slices.Equal(*methods, want) {
		t.Errorf("the service saw %v, want %v", *methods, want)
	}
}

func TestAMachineIsRemovedOnceItsVMIsGone(t *testing.T) {
	host, _ := newHost(t, booting, booting, ``, `[]`)
	expectPasses(t, host, "Booting")
	host.Management.Delete(kind, web)
	expectPasses(t, host, "Destroying", "")

	if host.Management.Has(kind, web) {
		t.Error("the machine is still there")
	}
}

func TestAVMWithoutTheMarkIsLeftAlone(t *testing.T) {
	host, methods := newHost(t, `[{"id": "vm-3"}]`, `[{"id": "vm-3"}]`)
	expectPasses(t, host, "NotOwner")
	host.Management.Delete(kind, web)
	expectPasses(t, host, "")

	if want := []string{"GET", "GET"}; !slices.Equal(*methods, want) {
		t.Errorf("the service saw %v, want %v", *methods, want)
	}
}
