package capwasm

import (
	"context"
	"encoding/json"
	"reflect"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// MachineProvider creates and deletes machines. Implement it on the type of the kind's spec, from
// which the CRD and its template are generated.
//
// Both methods are called repeatedly, and an earlier call may have been interrupted at any point.
// Always check what exists before you create anything. Use an [Operation] for a change that takes
// effect later, and [Pass.SetState] for what a later pass must know.
type MachineProvider interface {
	// Provision creates the machine if necessary, and reports its state. The host first calls it
	// once the Cluster's infrastructure is provisioned, the bootstrap data exists and the finalizer
	// is stored. It keeps calling it after the machine is provisioned.
	Provision(ctx context.Context, machine *Machine) (Instance, error)
	// Delete deletes the machine. The host calls it until it returns nil, which means that nothing
	// is left, and then removes the finalizer. While the deletion is in progress, return [Poll].
	Delete(ctx context.Context, machine *Machine) error
}

// Machine is an infrastructure machine to provision or remove.
type Machine struct {
	// Metadata is the infrastructure machine's metadata. To change it, use [Edit].
	Metadata
	*Pass
	// ProviderID is the ID that an earlier pass reported. Resources may exist even if it is empty.
	ProviderID string
}

// Instance is the result of provisioning a machine, which the host reports to Cluster API.
type Instance struct {
	// ProviderID must equal the provider ID of the machine's Node.
	ProviderID string
	// Addresses are the machine's host names and IP addresses.
	Addresses []Address
	// FailureDomain is the failure domain in which the machine was placed, if known.
	FailureDomain string
}

// Publish reports the machine as provisioned now. Returning the instance from Provision does the
// same, so call this only if the pass goes on to a step that may wait, such as a clean-up.
func (m *Machine) Publish(instance Instance) error {
	if err := m.SetProviderID(instance.ProviderID); err != nil {
		return err
	}
	if err := m.SetAddresses(instance.Addresses); err != nil {
		return err
	}
	if instance.FailureDomain != "" {
		if err := m.SetFailureDomain(instance.FailureDomain); err != nil {
			return err
		}
	}
	return m.SetProvisioned()
}

// ClusterProvider creates and deletes the infrastructure that a cluster's machines share, such as a
// network or a load balancer. It works like [MachineProvider].
type ClusterProvider interface {
	// Provision creates the cluster's infrastructure if necessary, and reports its state. The host
	// first calls it once a Cluster owns the object and the finalizer is stored. It keeps calling
	// it after the infrastructure is provisioned.
	Provision(ctx context.Context, cluster *Cluster) (Infrastructure, error)
	// Delete deletes the infrastructure. The host calls it until it returns nil, which means that
	// nothing is left.
	Delete(ctx context.Context, cluster *Cluster) error
}

// Cluster is an infrastructure cluster to provision or remove.
type Cluster struct {
	// Metadata is the infrastructure cluster's metadata. Its name may differ from its Cluster's.
	// To change it, use [Edit].
	Metadata
	*Pass
	// Endpoint is the endpoint that an earlier pass reported or the user set. It is zero while it
	// has no host.
	Endpoint Endpoint
}

// Infrastructure is the result of provisioning a cluster's infrastructure, which the host reports
// to Cluster API.
type Infrastructure struct {
	// Endpoint is the address of the API server. If it is zero, the user must set it.
	Endpoint Endpoint
	// FailureDomains are the failure domains in which machines can be placed.
	FailureDomains []FailureDomain
}

// MachineController returns the controller of a machine provider, with the conventional finalizer,
// a CRD with an immutable template, and the permission to read bootstrap data.
//
// The kind is P's name in infrastructure.cluster.x-k8s.io/v1alpha1, unless P has a method
// "Kind() Kind".
func MachineController[P MachineProvider]() *Controller {
	controller := providerController[P, struct{}](RoleInfraMachine, runMachine[P])
	controller.CRD.Template = TemplateImmutable
	controller.readsBootstrapData = true
	return controller
}

// ClusterController returns the controller of a cluster provider, with the conventional finalizer
// and a CRD. Its kind is found as in [MachineController].
func ClusterController[P ClusterProvider]() *Controller {
	type status struct {
		FailureDomains []FailureDomain `json:"failureDomains,omitempty" doc:"Where this cluster's machines can go."`
	}
	return providerController[P, status](RoleInfraCluster, runCluster[P])
}

func providerController[P, Status any](role Role, run func(context.Context, *Pass) error) *Controller {
	spec := shape.Deref(reflect.TypeFor[P]())
	kind := KindOf("infrastructure.cluster.x-k8s.io/v1alpha1", spec.Name())
	if named, ok := reflect.New(spec).Interface().(interface{ Kind() Kind }); ok {
		kind = named.Kind()
	}
	controller := newController(kind, run)
	controller.Role, controller.Finalizer = role, kind.Finalizer()
	controller.CRD = providerCRD[P, Status](kind, role)
	return controller
}

func runMachine[P MachineProvider](ctx context.Context, pass *Pass) error {
	provider, subject, err := readProvider[P]()
	if err != nil {
		return err
	}
	machine := &Machine{Metadata: subject.Metadata, Pass: pass}
	machine.ProviderID, _ = subject.Field("spec.providerID").(string)
	if host.Current().Phase() == host.Deleting {
		return provider.Delete(ctx, machine)
	}
	instance, err := provider.Provision(ctx, machine)
	if err != nil {
		return err
	}
	return machine.Publish(instance)
}

func runCluster[P ClusterProvider](ctx context.Context, pass *Pass) error {
	provider, subject, err := readProvider[P]()
	if err != nil {
		return err
	}
	cluster := &Cluster{Metadata: subject.Metadata, Pass: pass}
	var endpoint Endpoint
	if shape.Convert(subject.Field("spec.controlPlaneEndpoint"), &endpoint) == nil && endpoint.Host != "" {
		cluster.Endpoint = endpoint
	}
	if host.Current().Phase() == host.Deleting {
		return provider.Delete(ctx, cluster)
	}
	infrastructure, err := provider.Provision(ctx, cluster)
	if err != nil {
		return err
	}
	if infrastructure.Endpoint != (Endpoint{}) {
		if err := pass.SetControlPlaneEndpoint(infrastructure.Endpoint); err != nil {
			return err
		}
	}
	if err := pass.SetFailureDomains(infrastructure.FailureDomains); err != nil {
		return err
	}
	return pass.SetProvisioned()
}

func readProvider[P any]() (provider P, _ *Object, _ error) {
	subject := &struct {
		Object
		Spec json.RawMessage `json:"spec" default:"{}"`
	}{}
	if err := readInto(subject, host.Current().Subject(), nil); err != nil {
		return provider, nil, err
	}
	if err := shape.DecodeWhole(subject.Spec, &provider); err != nil {
		return provider, nil, NoRetry("InvalidSpec", "cannot decode spec: %w", err)
	}
	return provider, &subject.Object, nil
}
