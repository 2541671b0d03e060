package capwasm

import (
	"context"
	"encoding/json"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// SetNodeProviderID gives the workload cluster's Node of this name its provider ID, for a backend
// that has no cloud controller manager. It returns a wait until there is such a Node, and
// [ErrNotOwner] if the Node has another ID. It needs [Permissions.Nodes].
func (*Pass) SetNodeProviderID(ctx context.Context, node, id string) error {
	return identifyNode(ctx, map[string]any{"name": node}, id)
}

// SetNodeProviderIDByLabel works like [Pass.SetNodeProviderID], for the one Node that has this label.
func (*Pass) SetNodeProviderIDByLabel(ctx context.Context, key, value, id string) error {
	return identifyNode(ctx, map[string]any{"labels": map[string]string{key: value}}, id)
}

func identifyNode(ctx context.Context, selector map[string]any, id string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	data, err := json.Marshal(selector)
	if err != nil {
		return err
	}
	return fromHost(host.Current().SetNodeProviderID(data, id))
}
