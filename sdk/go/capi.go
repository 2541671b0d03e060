package capwasm

import (
	"context"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// These are the labels that Cluster API defines.
const (
	ClusterNameLabel  = "cluster.x-k8s.io/cluster-name"  // names an object's Cluster
	ControlPlaneLabel = "cluster.x-k8s.io/control-plane" // marks a Machine of the control plane
	WatchFilterLabel  = "cluster.x-k8s.io/watch-filter"  // divides objects among hosts
)

// CAPICluster holds the fields of a Cluster that providers need and that rarely change, in the
// v1beta2 shape whichever version is served. Its metadata has only the identifying fields, the
// labels and the deletion timestamp.
type CAPICluster struct {
	Object
	Spec   CAPIClusterSpec   `json:"spec,omitzero"`
	Status CAPIClusterStatus `json:"status,omitzero"`
}

// CAPIClusterSpec is part of a Cluster's spec.
type CAPIClusterSpec struct {
	// ControlPlaneEndpoint is zero until it is known.
	ControlPlaneEndpoint Endpoint `json:"controlPlaneEndpoint,omitzero"`
	// InfrastructureRef names the infrastructure cluster.
	InfrastructureRef CAPIReference `json:"infrastructureRef,omitzero"`
}

// CAPIReference names an object in the same namespace.
type CAPIReference struct {
	APIGroup string `json:"apiGroup"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
}

// CAPIClusterStatus is part of a Cluster's status.
type CAPIClusterStatus struct {
	Initialization CAPIInitialization `json:"initialization,omitzero"`
}

// CAPIInitialization holds the steps of a Cluster's initialization that are permanently complete.
type CAPIInitialization struct {
	InfrastructureProvisioned bool `json:"infrastructureProvisioned"`
}

// CAPIMachine holds the fields of a Machine that providers need and that rarely change. Its
// metadata is limited as in [CAPICluster], but includes the owners.
type CAPIMachine struct {
	Object
	Spec CAPIMachineSpec `json:"spec,omitzero"`
}

// CAPIMachineSpec is part of a Machine's spec.
type CAPIMachineSpec struct {
	// Version is the Kubernetes version, such as "v1.34.3".
	Version string `json:"version,omitzero"`
	// FailureDomain is where the machine must be placed.
	FailureDomain string        `json:"failureDomain,omitzero"`
	Bootstrap     CAPIBootstrap `json:"bootstrap,omitzero"`
}

// CAPIBootstrap names the Secret with a Machine's bootstrap data, once there is one.
type CAPIBootstrap struct {
	DataSecretName string `json:"dataSecretName,omitzero"`
}

// OwnerCluster reads the subject's Cluster, which needs no grant. It reads only the fields of
// [CAPICluster], so changes to counters and conditions trigger no pass. To read more, name the
// paths in extraFields and look them up with [Object.Field]. It returns [ErrNotFound] if there is
// no Cluster, which can happen during deletion.
func (*Pass) OwnerCluster(ctx context.Context, extraFields ...string) (*CAPICluster, error) {
	return readOwner[*CAPICluster](ctx, "Cluster", host.Host.Cluster, append([]string{
		"metadata.labels", "metadata.deletionTimestamp", "spec.controlPlaneEndpoint",
		"spec.infrastructureRef", "status.initialization.infrastructureProvisioned",
	}, extraFields...))
}

// OwnerMachine reads the Machine that owns the subject. It works like [Pass.OwnerCluster].
func (*Pass) OwnerMachine(ctx context.Context, extraFields ...string) (*CAPIMachine, error) {
	return readOwner[*CAPIMachine](ctx, "Machine", host.Host.Machine, append([]string{
		"metadata.labels", "metadata.ownerReferences", "metadata.deletionTimestamp",
		"spec.version", "spec.failureDomain", "spec.bootstrap.dataSecretName",
	}, extraFields...))
}

func readOwner[T Resource](ctx context.Context, kind string, get func(host.Host, []string) ([]byte, error), fields []string) (none T, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	data, err := get(host.Current(), fields)
	if err != nil {
		return none, fromHost(err)
	}
	if data == nil {
		return none, notFound("ContextMissing", "the "+kind+" does not exist")
	}
	return read[T](data, fields)
}

// Bootstrap is the bootstrap data that turns a machine into a Node. For a control-plane machine it
// contains the cluster's private keys.
type Bootstrap struct {
	// Data holds the bytes to give to the machine.
	Data []byte
	// Format is "cloud-config" or "ignition", if the Secret gives a format.
	Format string
}

// BootstrapData reads the owning Machine's bootstrap data, or returns [ErrNotFound] while that
// names no Secret. It needs [Permissions.BootstrapData].
func (*Pass) BootstrapData(ctx context.Context) (*Bootstrap, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	bootstrap, err := host.Current().BootstrapData()
	if err != nil {
		return nil, fromHost(err)
	}
	if bootstrap == nil {
		return nil, notFound("ContextMissing", "the bootstrap data does not exist")
	}
	return &Bootstrap{Data: bootstrap.Data, Format: bootstrap.Format}, nil
}

// Endpoint is the address of a cluster's API server.
type Endpoint struct {
	Host string `json:"host,omitempty" doc:"A DNS name or an IP address."`
	Port uint16 `json:"port,omitempty" doc:"A TCP port."`
}

// FailureDomain is a zone or another location in which machines can be placed.
type FailureDomain struct {
	Name         string            `json:"name" doc:"What a Machine puts in spec.failureDomain to go there."`
	ControlPlane bool              `json:"controlPlane,omitempty" doc:"Whether control-plane machines may go there."`
	Attributes   map[string]string `json:"attributes,omitempty" doc:"Anything else that the provider wants to say about it."`
}

// Address is an address of a machine.
type Address struct {
	Type    AddressType `json:"type" doc:"Hostname, InternalIP, ExternalIP, InternalDNS or ExternalDNS."`
	Address string      `json:"address" doc:"A name or an IP address."`
}

// AddressType is the type of an [Address].
type AddressType string

const (
	Hostname    AddressType = "Hostname"    // the name that the machine gives itself
	InternalIP  AddressType = "InternalIP"  // works inside the cluster
	ExternalIP  AddressType = "ExternalIP"  // works from outside
	InternalDNS AddressType = "InternalDNS" // works inside the cluster
	ExternalDNS AddressType = "ExternalDNS" // works from outside
)
