package capwasm

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/shape"
)

// Plugin is a set of controllers, with their permissions and CRDs.
type Plugin struct {
	// Name is the default name of the plugin's ConfigMap.
	Name string
	// Version shows in the plugin's status.
	Version string
	// Controllers are the plugin's controllers. Each may get, list and patch its own kind without
	// declaring a permission.
	Controllers []*Controller
	// CRDs are for "capwasm crds" to print, after those of the controllers.
	CRDs []*CRD
	// Permissions must be granted, or the host refuses to load the plugin.
	Permissions Permissions
	// OptionalPermissions may be withheld by an administrator. The plugin loads without them.
	OptionalPermissions Permissions
	// CededFinalizers are finalizers that an earlier revision may have added, and that another
	// controller now removes.
	CededFinalizers []string
	// Rivals are the leader Leases, as NAME or NAMESPACE/NAME, of the controllers that this plugin
	// replaces. The plugin stays idle while any of them is being renewed.
	Rivals []string
	// Operations sets the pace of the plugin's operations. See [Operation].
	Operations OperationTiming
}

// Register exports a plugin. Call it from init, since main never runs.
//
// build runs before every pass, and when the plugin is loaded or inspected. It cannot call the
// host. Its argument holds the settings, as [Pass.Settings] reads them; use struct{} for none.
func Register[Settings any](build func(Settings) (*Plugin, error)) {
	routeTransports()
	host.Registered = guest(func(data []byte) (*Plugin, error) {
		var settings Settings
		if err := decodeSettings(data, &settings); err != nil {
			return nil, err
		}
		return build(settings)
	})
}

func decodeSettings(data []byte, into any) error {
	if err := shape.DecodeSettings(data, into); err != nil {
		return NoRetry("InvalidSettings", "%w", err)
	}
	return nil
}

type guest func(settings []byte) (*Plugin, error)

func (build guest) Describe(settings []byte) ([]byte, error) {
	plugin, err := build(settings)
	if err != nil {
		return nil, err
	}
	return plugin.describe()
}

func (build guest) Reconcile(controller string) host.Outcome {
	plugin, err := build(host.Current().Settings())
	if err == nil {
		err = plugin.run(controller)
	}
	return outcomeOf(err)
}

func (p *Plugin) run(name string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for _, controller := range p.Controllers {
		if controller.kind.String() == name {
			return controller.run(ctx, &Pass{})
		}
	}
	return NoRetry("UnknownController", "plugin %s has no controller for %s", p.Name, name)
}

func (p *Plugin) describe() ([]byte, error) {
	permissions := p.Permissions
	controllers, kinds := []any{}, []any{}
	var crds []*CRD
	for _, controller := range p.Controllers {
		if controller.run == nil {
			return nil, errors.New("a controller must come from NewController, MachineController or ClusterController")
		}
		controllers = append(controllers, controller.describe())
		permissions.BootstrapData = permissions.BootstrapData || controller.readsBootstrapData
		if controller.CRD != nil {
			crds = append(crds, controller.CRD)
		}
	}
	for _, crd := range slices.Concat(crds, p.CRDs) {
		kind, err := crd.describe()
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, kind)
	}
	description := map[string]any{
		"format":              1,
		"name":                p.Name,
		"version":             p.Version,
		"controllers":         controllers,
		"permissions":         permissions,
		"optionalPermissions": p.OptionalPermissions,
		"cededFinalizers":     append([]string{}, p.CededFinalizers...),
		"rivals":              append([]string{}, p.Rivals...),
		"kinds":               kinds,
	}
	if p.Operations != (OperationTiming{}) {
		description["operations"] = p.Operations.describe()
	}
	return json.Marshal(description)
}
