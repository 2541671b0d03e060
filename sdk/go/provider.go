package capwasm

import (
	"context"
	"encoding/json"
	"reflect"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// MachineProvider makes and removes machines. Implement it on the type of the kind's spec,
// from which its CRD and template come.
//
// Both methods run again and again, and may have been cut short at any point, so look for what
// exists before you create. A provider that must write fields of its own is a [Reconciler].
type MachineProvider interface {
	// Provision runs once the Cluster's infrastructure and the bootstrap data are there, and
	// the finalizer is stored. It goes on running after it is first done.
	Provision(ctx context.Context, machine *Machine) (Instance, error)
	// Delete runs until it returns nil, which says that nothing is left and releases the
	// finalizer. While a machine is still on its way out, return [Poll].
	Delete(ctx context.Context, machine *Machine) error
}

// Machine is an infrastructure machine to provision or remove.
type Machine struct {
	// Metadata is the infrastructure machine's. Edits of it are not written.
	Metadata
	*Pass
	// ProviderID is what an earlier pass reported. Without one, something may still exist.
	ProviderID string
}

// Instance is a machine that exists, as Cluster API is told of it.
type Instance struct {
	// ProviderID is exactly what the machine's Node will carry.
	ProviderID string
	// Addresses are where it is reached.
	Addresses []Address
	// FailureDomain is where it really is, if known.
	FailureDomain string
}

// ClusterProvider makes and removes what a cluster's machines share, such as a network or a
// load balancer. It works like [MachineProvider].
type ClusterProvider interface {
	// Provision runs once a Cluster owns the object and the finalizer is stored. It goes on
	// running after it is first done.
	Provision(ctx context.Context, cluster *Cluster) (Infrastructure, error)
	// Delete runs until it returns nil, which says that nothing is left.
	Delete(ctx context.Context, cluster *Cluster) error
}

// Cluster is an infrastructure cluster to provision or remove.
type Cluster struct {
	// Metadata is the infrastructure cluster's, whose name may differ from its Cluster's.
	// Edits of it are not written.
	Metadata
	*Pass
	// Endpoint is what an earlier pass reported or the user has set, and zero until it has a host.
	Endpoint Endpoint
}

// Infrastructure is a cluster's infrastructure, as Cluster API is told of it.
type Infrastructure struct {
	// Endpoint is where the API server is reached. If zero, it is left to the user.
	Endpoint Endpoint
	// FailureDomains are where machines can go.
	FailureDomains []FailureDomain
}

// MachineController returns the controller of a machine provider, with the customary finalizer,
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

// ClusterController returns the controller of a cluster provider, with the customary finalizer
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
	if err := pass.SetProviderID(instance.ProviderID); err != nil {
		return err
	}
	if err := pass.SetAddresses(instance.Addresses); err != nil {
		return err
	}
	if instance.FailureDomain != "" {
		if err := pass.SetFailureDomain(instance.FailureDomain); err != nil {
			return err
		}
	}
	return pass.SetProvisioned()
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
