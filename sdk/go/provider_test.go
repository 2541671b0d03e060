package capwasm_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
)

type AcmeMachine struct {
	Zone string `json:"zone" default:"north"`
}

func (spec *AcmeMachine) Provision(ctx context.Context, machine *capwasm.Machine) (capwasm.Instance, error) {
	if machine.ProviderID != "" {
		return capwasm.Instance{}, capwasm.Wait("Known", machine.ProviderID)
	}
	id := must(machine.OwnerCluster(ctx)).Name + "/" + must(machine.OwnerMachine(ctx)).Spec.Version + "/" + string(must(machine.BootstrapData(ctx)).Data)
	return capwasm.Instance{ProviderID: id, FailureDomain: spec.Zone}, nil
}

func (*AcmeMachine) Delete(ctx context.Context, machine *capwasm.Machine) error {
	if _, err := machine.OwnerMachine(ctx); !errors.Is(err, capwasm.ErrNotFound) {
		return capwasm.Wait("Owned", "")
	}
	return nil
}

type network struct{}

func (network) Kind() capwasm.Kind { return capwasm.KindOf("acme.test/v2", "AcmeCluster") }

func (network) Provision(context.Context, *capwasm.Cluster) (capwasm.Infrastructure, error) {
	return capwasm.Infrastructure{FailureDomains: []capwasm.FailureDomain{{Name: "north", ControlPlane: true}}}, nil
}

func (network) Delete(_ context.Context, cluster *capwasm.Cluster) error {
	return capwasm.Wait("Destroying", fmt.Sprint(cluster.Endpoint))
}

func acme() capwasm.Plugin {
	return capwasm.Plugin{Controllers: []*capwasm.Controller{capwasm.MachineController[*AcmeMachine](), capwasm.ClusterController[network]()}}
}

func TestAMachineIsProvisionedFromItsContextAndDeletedWithout(t *testing.T) {
	host := load(t, acme())
	host.Management.AddMachine("AcmeMachine", "dc/m", `{}`, "join")
	host.Management.Patch("Machine", "dc/m", `{"spec": {"version": "v1.34.3"}}`)
	equal(t, host.Reconcile("AcmeMachine", "dc/m").Done, true)
	equalJSON(t, host.Management.Field("AcmeMachine", "dc/m", "status"), `{"failureDomain": "north", "initialization": {"provisioned": true}}`)
	equal(t, host.Reconcile("AcmeMachine", "dc/m").Message, "test/v1.34.3/join")

	host.Management.Delete("AcmeMachine", "dc/m")
	equal(t, host.Reconcile("AcmeMachine", "dc/m").Reason, "Owned")
	host.Management.Delete("Machine", "dc/m")
	host.Reconcile("AcmeMachine", "dc/m")
	equal(t, host.Management.Has("AcmeMachine", "dc/m"), false)
}

func TestASpecOfTheWrongShapeIsNotRetried(t *testing.T) {
	host := load(t, acme())
	host.Management.AddMachine("AcmeMachine", "dc/m", `{"zone": 7}`, "")
	result := host.Reconcile("AcmeMachine", "dc/m")
	equal(t, []any{result.Reason, result.Retry}, []any{"InvalidSpec", false})
	mentions(t, result.Message, "zone")
}

func TestAClusterCanLeaveItsEndpointToTheUser(t *testing.T) {
	host := load(t, acme())
	spec := `{"controlPlaneEndpoint": {"host": "mine", "port": 1}}`
	host.Management.AddCluster("AcmeCluster", "dc/c", spec)
	host.Reconcile("AcmeCluster", "dc/c")
	equalJSON(t, host.Management.Field("AcmeCluster", "dc/c", "spec"), spec)
	equalJSON(t, host.Management.Field("AcmeCluster", "dc/c", "status"),
		`{"failureDomains": [{"name": "north", "controlPlane": true}], "initialization": {"provisioned": true}}`)
	equal(t, host.Management.Field("AcmeCluster", "dc/c", "metadata.finalizers"), `["acmecluster.acme.test"]`)

	host.Management.Delete("AcmeCluster", "dc/c")
	equal(t, host.Reconcile("AcmeCluster", "dc/c").Message, "{mine 1}")
}
