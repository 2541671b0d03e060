package capwasm_test

import (
	"context"
	"errors"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

func sharedWith(namespaces string) string {
	return `{"metadata": {"annotations": {"capwasm.cluster.x-k8s.io/allowed-namespaces": "` + namespaces + `"}}}`
}

func TestOnlySharedReadsWhatIsOpenToTheSubjectsNamespace(t *testing.T) {
	host := inPass(t, func(ctx context.Context) error {
		var keys []string
		for _, shelf := range must(shelves.OnlyShared().AllNamespaces().Limit(3).List(ctx)) {
			keys = append(keys, shelf.Key())
		}
		equal(t, keys, []string{"b/listed", "c/selected", "dc/own"})
		_, err := shelves.OnlyShared().Namespace("a").Get(ctx, "closed")
		equal(t, errors.Is(err, capwasm.ErrNotFound), true)
		_, err = shelves.Namespace("a").Get(ctx, "closed")
		return err
	})
	host.Management.Add(capwasm.KindOf("v1", "Namespace"), "dc", `{"metadata": {"labels": {"tier": "gold"}}}`)
	host.Management.Add(shelfKind, "a/closed", sharedWith("lab"))
	host.Management.Add(shelfKind, "b/listed", sharedWith("lab, dc"))
	host.Management.Add(shelfKind, "c/selected", `{"metadata": {"annotations": {"capwasm.cluster.x-k8s.io/allowed-namespace-selector": "tier=gold"}}}`)
	host.Management.Add(shelfKind, "dc/own", `{}`)
	finish(t, host)
}

// withForeignSecret returns a host with a Rack whose passes read the Secret far/key and count all
// Secrets.
func withForeignSecret(t *testing.T, settings map[string]any, listed *int) *capwasmtest.Host {
	read := func(ctx context.Context, _ *capwasm.Pass, _ *Rack) error {
		*listed = len(must(capwasm.NewClient[*capwasm.Secret](capwasm.SecretKind).AllNamespaces().List(ctx)))
		_, err := capwasm.SecretRef{Namespace: "far", Name: "key"}.Read(ctx)
		return err
	}
	controller := capwasm.NewController(rackKind, capwasm.Reconciler[*Rack]{Reconcile: read, Delete: read})
	controller.Finalizer = rackKind.Finalizer()
	rule := capwasm.SecretKind.Rule(capwasm.VerbGet, capwasm.VerbList)
	rule.Namespaces = []string{"*"}
	type Settings struct {
		CrossNamespace bool `json:"crossNamespace"`
	}
	host := capwasmtest.New(t, func(Settings) (*capwasm.Plugin, error) {
		permissions := capwasm.Permissions{Management: []capwasm.Rule{rule}}
		return &capwasm.Plugin{Controllers: []*capwasm.Controller{controller}, Permissions: permissions}, nil
	}, settings)
	host.Management.Add(rackKind, subject, `{}`)
	return host
}

func TestAForeignSecretIsReadableWhileSharedAndAfterwardsOnlyForDeletion(t *testing.T) {
	var listed int
	host := withForeignSecret(t, nil, &listed)
	missing := host.Reconcile("Rack", subject)
	equal(t, []any{missing.Reason, missing.BackendUnavailable}, []any{"NotGranted", true})
	host.Management.AddSecret("far/key", nil)
	equal(t, []any{host.Reconcile("Rack", subject), listed}, []any{missing, 0})

	host.Management.Patch("Secret", "far/key", sharedWith("dc"))
	finish(t, host)
	equal(t, listed, 1)
	host.Management.Patch("Secret", "far/key", sharedWith(""))
	equal(t, host.Reconcile("Rack", subject), missing)
	host.Management.Delete("Rack", subject)
	finish(t, host)

	open := withForeignSecret(t, map[string]any{"crossNamespace": true}, &listed)
	open.Management.AddSecret("far/key", nil)
	finish(t, open)
}

func TestAReaderNeedsItsNameGrantedAndGetsOnlyWhatThePluginMayGet(t *testing.T) {
	reader := &capwasm.Reader{User: "agent:1", Subject: true, Secrets: []string{"own", "other"}}
	host := withRack(t, `{}`, func(_ context.Context, pass *capwasm.Pass, _ *Rack) error { return pass.SetReader(reader) })
	equal(t, host.Reconcile("Rack", subject).Reason, "NotGranted")
	equal(t, host.Reader("Rack", subject), nil)

	own := capwasm.SecretKind.Rule(capwasm.VerbGet)
	own.ResourceNames = []string{"own"}
	host.Grant(capwasm.Permissions{Readers: []string{"agent:*"}, Management: []capwasm.Rule{own}})
	mentions(t, host.Reconcile("Rack", subject).Message, "dc/other")
	equal(t, host.Reader("Rack", subject), &capwasm.Reader{User: "agent:1", Subject: true, Secrets: []string{"own"}})

	reader = &capwasm.Reader{User: "stranger", Subject: true}
	mentions(t, host.Reconcile("Rack", subject).Message, "stranger")
	equal(t, host.Reader("Rack", subject), nil)
	reader = nil
	finish(t, host)
}
