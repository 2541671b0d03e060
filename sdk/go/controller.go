package capwasm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// Reconciler handles one kind, which T models. T needs only the fields that the plugin uses.
//
// Edit the subject in place: its spec, status, labels, annotations and owner references. The
// edits are written when the pass returns, with an error too, and the rest is left alone.
// Conditions and the results of the Cluster API contract are set through the [Pass].
type Reconciler[T Resource] struct {
	// Reconcile runs for a live subject, once its gates are open and its finalizer is stored.
	Reconcile func(ctx context.Context, pass *Pass, subject T) error
	// Delete runs while the subject is being deleted, when its Machine and Cluster may be
	// gone. Returning nil releases the finalizer. It is optional.
	Delete func(ctx context.Context, pass *Pass, subject T) error
	// Paused runs while the subject or its Cluster is paused. It is optional.
	Paused func(ctx context.Context, pass *Pass, subject T) error
}

// Controller says how the host is to run a reconciler or a provider. Get one from
// [NewController], [MachineController] or [ClusterController], and adjust its fields.
type Controller struct {
	// Role has the host apply that part of the Cluster API contract.
	Role Role
	// Finalizer is stored before the first pass, and released when a delete pass is done.
	Finalizer string
	// Versions are those that the controller understands. The host takes the stored one if it
	// is listed, else the first that is served.
	Versions []string
	// Gates are what a live subject waits for. With nil, a machine waits for all of them.
	Gates []Gate
	// Concurrency is how many passes may run at once; 10 if zero.
	Concurrency int
	// ReadOnly promises to set nothing on the subject, and so does without the permission to
	// patch it. It rules out a finalizer and an infrastructure role.
	ReadOnly bool
	// ProviderIDsPerNamespace has the host compare provider IDs only within a namespace, so that
	// no tenant can make another's machine a copy by writing its ID. It is for a plugin that never
	// adopts or destroys anything on the strength of a provider ID alone.
	ProviderIDsPerNamespace bool
	// Conditions are the types for which the plugin's value wins over another writer's.
	Conditions []string
	// ReportsReady has the host write Ready, Paused and observedGeneration. With nil it does
	// so for the infrastructure roles. Otherwise waits and failures show as events.
	ReportsReady *bool
	// EventSource replaces "capwasm-PLUGIN" as the source of its events.
	EventSource string
	// CRD is for "capwasm crds" to print, unless it is nil. Only providers start with one.
	CRD *CRD

	kind               Kind
	whilePaused        bool
	readsBootstrapData bool
	run                func(context.Context, *Pass) error
}

// Role is the part that a kind plays for Cluster API. The zero value is [RolePlain].
type Role string

const (
	RolePlain        Role = "plain"         // any other kind
	RoleInfraCluster Role = "infra-cluster" // what a Cluster's infrastructureRef names
	RoleInfraMachine Role = "infra-machine" // what a Machine's infrastructureRef names
)

// Gate is something that a live subject waits for before its first pass.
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
	subject, err := read[T](host.Current().Subject(), nil)
	if err != nil {
		return err
	}
	pass.subject = subject
	step := r.Reconcile
	switch host.Current().Phase() {
	case host.Deleting:
		step = r.Delete
	case host.Paused:
		step = r.Paused
	}
	if step == nil {
		return nil
	}
	err = step(ctx, pass, subject)
	unstaged := pass.stage()
	switch {
	case unstaged == nil:
		return err
	case outcomeOf(err).Ending == host.Failed:
		return fmt.Errorf("%w; then cannot record the changes: %w", err, unstaged)
	default:
		return fmt.Errorf("cannot record the changes: %w", unstaged)
	}
}

// Save writes what is set and edited so far, as one does before a side effect that must not be
// forgotten. The subject then holds what is stored, in new maps, slices and pointers.
func (p *Pass) Save(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.stage(); err != nil {
		return err
	}
	if err := host.Current().Save(); err != nil || p.subject == nil {
		return fromHost(err)
	}
	return readInto(p.subject, host.Current().Subject(), nil)
}

func (p *Pass) stage() error {
	if p.subject == nil {
		return nil
	}
	edits, err := editsOf(p.subject)
	if err != nil || len(edits) == 0 {
		return err
	}
	data, err := json.Marshal(edits)
	if err != nil {
		return err
	}
	if err := host.Current().Stage(data); err != nil {
		return fromHost(err)
	}
	return p.subject.object().markSent(edits)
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
