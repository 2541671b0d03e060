package capwasm

import (
	"context"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Labels of Cluster API.
const (
	ClusterNameLabel  = "cluster.x-k8s.io/cluster-name"  // names an object's Cluster
	ControlPlaneLabel = "cluster.x-k8s.io/control-plane" // marks a Machine of the control plane
	WatchFilterLabel  = "cluster.x-k8s.io/watch-filter"  // divides objects among hosts
)

// CAPICluster is the slow-changing part of a Cluster, in the v1beta2 shape whichever version
// is served. Of its metadata it has the identity, labels and deletion timestamp.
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

// CAPIInitialization says how far a Cluster has come.
type CAPIInitialization struct {
	InfrastructureProvisioned bool `json:"infrastructureProvisioned"`
}

// CAPIMachine is the slow-changing part of a Machine, like [CAPICluster]. It has its owners too.
type CAPIMachine struct {
	Object
	Spec CAPIMachineSpec `json:"spec,omitzero"`
}

// CAPIMachineSpec is part of a Machine's spec.
type CAPIMachineSpec struct {
	// Version is that of Kubernetes, such as "v1.34.3".
	Version string `json:"version,omitzero"`
	// FailureDomain is where the machine must be placed.
	FailureDomain string        `json:"failureDomain,omitzero"`
	Bootstrap     CAPIBootstrap `json:"bootstrap,omitzero"`
}

// CAPIBootstrap names the Secret with a Machine's bootstrap data, once there is one.
type CAPIBootstrap struct {
	DataSecretName string `json:"dataSecretName,omitzero"`
}

// OwnerCluster reads the subject's Cluster, which needs no grant. Only the modelled fields are
// read, so counters and conditions wake nobody. Name further paths to look them up with
// [Object.Field]. If there is no Cluster, as may be during deletion, it returns [ErrNotFound].
func (*Pass) OwnerCluster(ctx context.Context, extraFields ...string) (*CAPICluster, error) {
	return readOwner[*CAPICluster](ctx, "Cluster", host.Host.Cluster, append([]string{
		"metadata.labels", "metadata.deletionTimestamp", "spec.controlPlaneEndpoint",
		"spec.infrastructureRef", "status.initialization.infrastructureProvisioned",
	}, extraFields...))
}

// OwnerMachine reads the Machine that owns the subject, like [Pass.OwnerCluster].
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

// Bootstrap is what turns a machine into a Node. A control plane's holds the cluster's keys.
type Bootstrap struct {
	// Data is to be handed to the machine.
	Data []byte
	// Format is "cloud-config" or "ignition", if the Secret says.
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

// Endpoint is where a cluster's API server is reached.
type Endpoint struct {
	Host string `json:"host,omitempty" doc:"A DNS name or an IP address."`
	Port uint16 `json:"port,omitempty" doc:"A TCP port."`
}

// FailureDomain is a place where machines can go.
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

// AddressType says what an [Address] is.
type AddressType string

const (
	Hostname    AddressType = "Hostname"    // the name that the machine gives itself
	InternalIP  AddressType = "InternalIP"  // works inside the cluster
	ExternalIP  AddressType = "ExternalIP"  // works from outside
	InternalDNS AddressType = "InternalDNS" // works inside the cluster
	ExternalDNS AddressType = "ExternalDNS" // works from outside
)
