package capwasm

import (
	"cmp"
	"context"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Reconciler handles one kind, which T models. T needs only the fields that the plugin uses.
//
// Edit the subject in place: its spec, status, labels, annotations and owner references. The
// edits are written when the pass returns, with an error too, and the rest is left alone.
// Conditions and the results of the Cluster API contract are set through the [Pass].
type Reconciler[T Resource] struct {
	// Reconcile reconciles a subject that is not being deleted. The host calls it only after the
	// controller's gates are met and its finalizer is stored.
	Reconcile func(ctx context.Context, pass *Pass, subject T) error
	// Delete cleans up after a subject that is being deleted. Its Machine and Cluster may already
	// be gone. The host removes the finalizer when this returns nil. It is optional.
	Delete func(ctx context.Context, pass *Pass, subject T) error
	// Paused runs while the subject or its Cluster is paused. It is optional.
	Paused func(ctx context.Context, pass *Pass, subject T) error
}

// Controller says how the host is to run a reconciler or a provider. Get one from
// [NewController], [MachineController] or [ClusterController], and adjust its fields.
type Controller struct {
	// Role decides the part of the Cluster API contract that the host applies.
	Role Role
	// Finalizer is added before the first pass, and removed when a delete pass is done.
	Finalizer string
	// Versions are the API versions that the controller understands. The host uses the storage
	// version if it is listed, and otherwise the first one that is served.
	Versions []string
	// Gates are the preconditions of a normal pass. If this is nil, a machine waits for all gates
	// and other kinds wait for none.
	Gates []Gate
	// Concurrency is how many passes may run at once. Zero means 10.
	Concurrency int
	// ReadOnly declares that the controller never changes its subject, so that it needs no
	// permission to patch its kind. Such a controller cannot have a finalizer or an infrastructure
	// role.
	ReadOnly bool
	// ProviderIDsPerNamespace makes the host compare provider IDs only within a namespace. A tenant
	// then cannot get another tenant's machine treated as a copy by writing its ID. Use it only if
	// the plugin never adopts or destroys a resource because of its provider ID alone.
	ProviderIDsPerNamespace bool
	// Conditions are the condition types for which the plugin's value overrides that of another
	// writer.
	Conditions []string
	// ReportsReady says whether the host writes Ready, Paused and observedGeneration. If this is
	// nil, it does so for the infrastructure roles. If it does not, it reports waits and failures
	// as events.
	ReportsReady *bool
	// EventSource replaces "capwasm-PLUGIN" as the source of its events.
	EventSource string
	// CRD is the definition that "capwasm crds" prints, or nil for none. Only providers have one by
	// default.
	CRD *CRD

	kind               Kind
	whilePaused        bool
	readsBootstrapData bool
	run                func(context.Context, *Pass) error
}

// Role is the role of a kind in the Cluster API contract. The zero value means [RolePlain].
type Role string

const (
	RolePlain        Role = "plain"         // any other kind
	RoleInfraCluster Role = "infra-cluster" // what a Cluster's infrastructureRef names
	RoleInfraMachine Role = "infra-machine" // what a Machine's infrastructureRef names
)

// Gate is a precondition that the host waits for before it runs a normal pass.
type Gate string

const (
	GateCluster               Gate = "cluster"                // its Cluster exists
	GateClusterInfrastructure Gate = "cluster-infrastructure" // that Cluster is provisioned
	GateBootstrapData         Gate = "bootstrap-data"         // its Machine names a bootstrap Secret
)

// NewController returns a controller in the plain role, with no finalizer.
func NewController[T Resource](kind Kind, reconciler Reconciler[T]) *Controller {
	controller := newController(kind, reconciler.run)
	controller.whilePaused = reconciler.Paused != nil
	return controller
}

func newController(kind Kind, run func(context.Context, *Pass) error) *Controller {
	controller := &Controller{kind: kind, run: run}
	if kind.Version != "" {
		controller.Versions = []string{kind.Version}
	}
	return controller
}

func (r Reconciler[T]) run(ctx context.Context, pass *Pass) error {
	step := r.Reconcile
	switch host.Current().Phase() {
	case host.Deleting:
		step = r.Delete
	case host.Paused:
		step = r.Paused
	}
	return Edit(pass, func(subject T) error {
		if step == nil {
			return nil
		}
		return step(ctx, pass, subject)
	})
}

func (c *Controller) describe() any {
	return struct {
		Group        string   `json:"group"`
		Kind         string   `json:"kind"`
		Resource     string   `json:"resource"`
		Versions     []string `json:"versions"`
		Role         Role     `json:"role"`
		Finalizer    string   `json:"finalizer,omitzero"`
		Gates        []Gate   `json:"gates,omitzero"`
		Concurrency  int      `json:"concurrency,omitzero"`
		WhilePaused  bool     `json:"whilePaused"`
		ReadOnly     bool     `json:"readOnly,omitzero"`
		PerNamespace bool     `json:"providerIdsPerNamespace,omitzero"`
		Conditions   []string `json:"conditions,omitzero"`
		ReportsReady *bool    `json:"reportsReady,omitzero"`
		EventSource  string   `json:"eventSource,omitzero"`
	}{
		c.kind.Group, c.kind.Name, c.kind.resource(), append([]string{}, c.Versions...),
		cmp.Or(c.Role, RolePlain), c.Finalizer, c.Gates, c.Concurrency, c.whilePaused, c.ReadOnly,
		c.ProviderIDsPerNamespace, c.Conditions, c.ReportsReady, c.EventSource,
	}
}
