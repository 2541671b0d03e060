package capwasm_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

// ScriptedMachine is a provider that runs script, which one test at a time sets.
type ScriptedMachine struct{}

var script func(context.Context, *capwasm.Machine) error

func (ScriptedMachine) Provision(ctx context.Context, machine *capwasm.Machine) (capwasm.Instance, error) {
	return capwasm.Instance{ProviderID: "scripted://1"}, script(ctx, machine)
}

func (ScriptedMachine) Delete(ctx context.Context, machine *capwasm.Machine) error {
	return script(ctx, machine)
}

type scripted struct {
	*capwasmtest.Host
	t *testing.T
}

func withScript(t *testing.T, permissions capwasm.Permissions, body func(context.Context, *capwasm.Machine) error) scripted {
	script = body
	host := load(t, capwasm.Plugin{Controllers: []*capwasm.Controller{capwasm.MachineController[ScriptedMachine]()}, Permissions: permissions})
	host.Management.AddMachine("ScriptedMachine", "dc/m", `{}`, "")
	return scripted{host, t}
}

func (s scripted) expect(reason, message string) capwasmtest.Result {
	s.t.Helper()
	result := s.Reconcile("ScriptedMachine", "dc/m")
	equal(s.t, result.Reason, reason)
	mentions(s.t, result.Message, message)
	return result
}

func (s scripted) field(path string) string {
	return s.Management.Field("ScriptedMachine", "dc/m", path)
}

func TestStateIsStoredBeforeAChangingRequestAndShowsInTheStatus(t *testing.T) {
	const stored = `metadata.annotations.capwasm\.cluster\.x-k8s\.io/state`
	s := withScript(t, capwasm.Permissions{}, func(_ context.Context, machine *capwasm.Machine) error {
		var state struct {
			Count int `json:"count"`
		}
		if err := machine.State(&state); err != nil {
			return err
		}
		mentions(t, machine.SetState([]int{1}).Error(), "must be a JSON object")
		mentions(t, machine.SetState(map[string]string{"a": strings.Repeat("x", 16<<10)}).Error(), "past 16384 bytes")
		if state.Count++; state.Count == 2 {
			return machine.SetState(nil)
		}
		equal(t, machine.SetState(state), nil)
		return capwasm.DecodeResponse(must(http.Post(cloud, "", nil)), nil)
	})
	s.Serve(cloud, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { equal(t, s.field(stored), `"{\"count\":1}"`) }))
	s.expect("", "")
	equal(t, s.field("status.providerState"), `{"count":1}`)
	s.expect("", "")
	equal(t, []string{s.field(stored), s.field("status.providerState")}, []string{"null", "null"})

	s.Management.Patch("ScriptedMachine", "dc/m", `{"metadata": {"annotations": {"capwasm.cluster.x-k8s.io/state": "{\"count\": \"x\"}"}}}`)
	equal(t, s.expect("InvalidState", "count").Retry, false)
}

func TestAProviderEditsItsSubjectAndPublishesBeforeItWaits(t *testing.T) {
	s := withScript(t, capwasm.Permissions{}, func(_ context.Context, machine *capwasm.Machine) error {
		equal(t, machine.Publish(capwasm.Instance{ProviderID: "scripted://early"}), nil)
		return capwasm.Edit(machine.Pass, func(subject *Rack) error {
			subject.Status.Count = 7
			return capwasm.Wait("CleaningUp", "")
		})
	})
	s.expect("CleaningUp", "")
	equal(t, []string{s.field("spec"), s.field("status.count"), s.field("status.initialization.provisioned")}, []string{`{"providerID":"scripted://early"}`, "7", "true"})
}

func TestAnAddressIsClaimedOnceAndNotAgainForAProvisionedMachine(t *testing.T) {
	s := withScript(t, capwasm.Permissions{}, func(ctx context.Context, machine *capwasm.Machine) error {
		ip, err := machine.ClaimAddress(ctx, capwasm.AddressClaim{Pool: capwasm.PoolRef{Name: "ips"}, Annotations: map[string]string{"nic": "0"}})
		if err != nil {
			return err
		}
		equal(t, []string{ip.CIDR(), ip.Gateway.String(), ip.Pool.Kind, ip.Annotations["nic"]}, []string{"10.0.0.5/24", "10.0.0.1", "InClusterIPPool", "0"})
		equal(t, must(machine.ClaimedAddress(ctx, "")), ip)
		_, err = machine.ClaimedAddress(ctx, "m-2")
		equal(t, errors.Is(err, capwasm.ErrNotFound), true)
		return nil
	})
	s.expect("NotGranted", "IPAddressClaim")
	s.Grant(capwasm.Permissions{Addresses: true})
	s.expect("WaitingForAddress", "has no address from InClusterIPPool ips yet")
	equal(t, s.Management.Field("IPAddressClaim", "dc/m", "spec.clusterName"), `"test"`)
	s.Management.Allocate("dc/m", "10.0.0.5/24", "10.0.0.1")
	s.expect("", "")

	for _, c := range []struct{ kind, change, reason, message string }{
		{"IPAddressClaim", `{"metadata": {"ownerReferences": null}}`, "", ""},
		{"IPAddress", `{"spec": {"prefix": 33}}`, "WaitingForAddress", "has an invalid prefix"},
		{"IPAddressClaim", `{"spec": {"poolRef": {"name": "other"}}}`, "WaitingForAddress", "is for another pool"},
		{"IPAddressClaim", `{"metadata": {"ownerReferences": [{"uid": "theirs"}]}}`, "WaitingForAddress", "has another owner"},
	} {
		s.Management.Patch(c.kind, "dc/m", c.change)
		s.expect(c.reason, c.message)
	}
	s.Management.Delete("IPAddressClaim", "dc/m")
	s.expect("WaitingForAddress", "is gone")
	equal(t, s.Management.Has("IPAddressClaim", "dc/m"), false)
}

func TestOnlyASingleNodeWithoutAnotherIDGetsTheProviderID(t *testing.T) {
	s := withScript(t, capwasm.Permissions{Nodes: true}, func(ctx context.Context, machine *capwasm.Machine) error {
		if err := machine.SetNodeProviderIDByLabel(ctx, "host", "m", "scripted://1"); err != nil {
			return err
		}
		return machine.SetNodeProviderID(ctx, "c", "scripted://1")
	})
	node := capwasm.Kind{Name: "Node"}
	s.expect("WaitingForNode", "no Node has the label host=m")
	s.Workload.Add(node, "a", `{"metadata": {"labels": {"host": "m"}}}`)
	s.Workload.Add(node, "b", `{"metadata": {"labels": {"host": "m"}}}`)
	s.expect("WaitingForNode", "several Nodes have the label host=m: a, b")
	s.Workload.Delete("Node", "b")
	s.expect("WaitingForNode", "no Node has the name c")
	equal(t, s.Workload.Field("Node", "a", "spec.providerID"), `"scripted://1"`)
	s.Workload.Add(node, "c", `{"spec": {"providerID": "other://1"}}`)
	s.expect("NotOwner", "other://1")

	s.FailNext("list Node", capwasm.CodeNotSent)
	s.expect("WaitingForNode", "cannot read")
	s.Management.Patch("ScriptedMachine", "dc/m", `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)
	s.FailNext("list Node", capwasm.CodeNotSent)
	equal(t, s.expect("Unreachable", "").BackendUnavailable, true)
}
