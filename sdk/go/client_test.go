package capwasm_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

// withShelf reads the Shelf dc/s through client, and runs body on it in a pass.
func withShelf(t *testing.T, client capwasm.Client[*Rack], body func(context.Context, *capwasmtest.Cluster, *Rack) error) (*capwasmtest.Cluster, capwasmtest.Result) {
	var host *capwasmtest.Host
	host = inPass(t, func(ctx context.Context) error { return body(ctx, host.Management, must(client.Get(ctx, "s"))) })
	host.Management.Add(shelfKind, "dc/s", `{"spec": {"note": "old", "slots": [{"name": "a"}]}}`)
	return host.Management, host.Reconcile("Rack", subject)
}

func names(racks []*Rack) (names []string) {
	for _, rack := range racks {
		names = append(names, rack.Key())
	}
	return names
}

func TestListsAreFilteredNarrowedAndPaged(t *testing.T) {
	host := inPass(t, func(ctx context.Context) error {
		red := shelves.Selector(capwasm.LabelSelector{MatchLabels: map[string]string{"colour": "red"}})
		small, large := red.WhereField("spec.size", capwasm.In, 1), red.WhereField("spec.size", capwasm.NotIn, 1)
		equal(t, names(must(small.List(ctx))), []string{"dc/a"})
		equal(t, names(must(small.AllNamespaces().List(ctx))), []string{"dc/a", "far/e"})

		paged := large.Fields("spec.size").Limit(1)
		first, cursor, err := paged.Page(ctx, "")
		equal(t, err, nil)
		second, _, err := paged.Page(ctx, cursor)
		equal(t, names(append(first, second...)), []string{"dc/c", "dc/d"})
		equal(t, first[0].Spec.Note, "")
		return err
	})
	for key, traits := range map[string][]any{"dc/a": {"red", 1}, "dc/b": {"blue", 2}, "dc/c": {"red", 2}, "dc/d": {"red", 3}, "far/e": {"red", 1}} {
		host.Management.Add(shelfKind, key, fmt.Sprintf(`{"metadata": {"labels": {"colour": %q}}, "spec": {"size": %d, "note": "n"}}`, traits...))
	}
	finish(t, host)
}

func TestABadSelectorFailsTheListWithoutARetry(t *testing.T) {
	for problem, client := range map[string]capwasm.Client[*Rack]{
		"needs values":   shelves.WhereLabel("a", capwasm.In),
		"takes no":       shelves.WhereField("a", capwasm.Exists, 1),
		`operator "Is"`:  shelves.WhereLabel("a", "Is", "b"),
		"no valid label": shelves.WhereLabel("A.b/c", capwasm.Exists),
		`value "b c"`:    shelves.WhereLabel("a", capwasm.In, "b c").WhereLabel("fine", capwasm.Exists),
	} {
		result := inPass(t, func(ctx context.Context) error {
			_, err := client.List(ctx)
			return err
		}).Reconcile("Rack", subject)
		equal(t, []any{result.Reason, result.Retry, len(result.Calls)}, []any{"InvalidSelector", false, 0})
		mentions(t, result.Message, problem)
	}
}

func TestAnUpdateWritesSpecThenStatusAndNothingTwice(t *testing.T) {
	cluster, result := withShelf(t, shelves, func(ctx context.Context, _ *capwasmtest.Cluster, shelf *Rack) error {
		shelf.Spec.Slots[0].Used, shelf.Status.Count = true, 1
		return errors.Join(shelves.Update(ctx, shelf), shelves.Update(ctx, shelf))
	})
	equal(t, result.Calls, []string{"get Shelf dc/s", "patch Shelf dc/s", "patch Shelf/status dc/s"})
	equalJSON(t, cluster.Field("Shelf", "dc/s", "spec"), `{"note": "old", "slots": [{"name": "a", "used": true}]}`)
	equal(t, cluster.Field("Shelf", "dc/s", "status.count"), "1")
}

func TestAnUnreadObjectSendsOnlyWhatIsSet(t *testing.T) {
	cluster, _ := withShelf(t, shelves, func(ctx context.Context, _ *capwasmtest.Cluster, _ *Rack) error {
		unread := &Rack{}
		unread.Name, unread.Spec.Note = "s", "new"
		return shelves.Update(ctx, unread)
	})
	equalJSON(t, cluster.Field("Shelf", "dc/s", "spec"), `{"note": "new", "slots": [{"name": "a"}]}`)
}

func TestAnotherWriterConflictsOnlyWhereItCouldBeOverwritten(t *testing.T) {
	note := func(r *Rack) { r.Spec.Note = "new" }
	slots := func(r *Rack) { r.Spec.Slots = []Slot{{Name: "z"}} }
	for _, c := range []struct {
		client capwasm.Client[*Rack]
		edit   func(*Rack)
		reason string
	}{
		{shelves, note, ""},
		{shelves.IfUnchanged(), note, "Conflict"},
		{shelves, slots, "Conflict"},
		{shelves.Fields("spec.slots.name"), slots, "InvalidCall"},
	} {
		_, result := withShelf(t, c.client, func(ctx context.Context, cluster *capwasmtest.Cluster, shelf *Rack) error {
			cluster.Patch("Shelf", "dc/s", `{"spec": {"size": 7}}`)
			c.edit(shelf)
			return c.client.Update(ctx, shelf)
		})
		equal(t, result.Reason, c.reason)
	}
}

func TestModifyDecidesAgainAfterAConflict(t *testing.T) {
	for theirs, wins := range map[string]bool{`{"spec": {"size": 7}}`: true, `{"spec": {"note": "theirs"}}`: false} {
		cluster, _ := withShelf(t, shelves, func(ctx context.Context, cluster *capwasmtest.Cluster, shelf *Rack) error {
			cluster.Patch("Shelf", "dc/s", theirs)
			equal(t, must(shelves.Modify(ctx, shelf, func(shelf *Rack) bool {
				isFree := shelf.Spec.Note == "old"
				shelf.Spec.Note = "mine"
				return isFree
			})), wins)
			return nil
		})
		equal(t, cluster.Field("Shelf", "dc/s", "spec.note") == `"mine"`, wins)
	}
}

func TestARecreatedObjectIsNotDeleted(t *testing.T) {
	cluster, _ := withShelf(t, shelves, func(ctx context.Context, cluster *capwasmtest.Cluster, shelf *Rack) error {
		cluster.Delete("Shelf", "dc/s")
		cluster.Add(shelfKind, "dc/s", `{}`)
		_, err := shelves.Delete(ctx, shelf)
		equal(t, errors.Is(err, capwasm.ErrConflict), true)
		return nil
	})
	equal(t, cluster.Has("Shelf", "dc/s"), true)
}

func TestAnUntypedChildIsAdoptedCreatedPatchedAndDeleted(t *testing.T) {
	untyped := capwasm.NewClient[*capwasm.Unstructured](shelfKind)
	fields := `{"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "c"}}}`
	finish(t, withRack(t, fields, func(ctx context.Context, _ *capwasm.Pass, rack *Rack) error {
		child := &capwasm.Unstructured{Content: map[string]any{"spec": map[string]any{"size": int64(1<<62 + 1)}}}
		child.Name = "child"
		rack.Adopt(child)
		equal(t, untyped.Create(ctx, child), nil)
		equal(t, errors.Is(untyped.Create(ctx, child), capwasm.ErrAlreadyExists), true)
		equal(t, must(untyped.CreateIfAbsent(ctx, child)), false)
		equal(t, untyped.Patch(ctx, child, map[string]any{"spec": map[string]any{"note": "patched"}}), nil)
		child.Content["spec"].(map[string]any)["spare"] = Slot{Name: "x"}
		equal(t, untyped.Update(ctx, child), nil)

		typed := must(shelves.Get(ctx, "child"))
		equal(t, []any{typed.Spec.Size, typed.Spec.Note, typed.Spec.Spare.Name}, []any{int64(1<<62 + 1), "patched", "x"})
		equal(t, typed.ClusterName(), "c")
		equal(t, typed.OwnerReferences, []capwasm.OwnerReference{{APIVersion: "dc.test/v1", Kind: "Rack", Name: "r1", UID: rack.UID, Controller: true}})

		equal(t, must(untyped.Delete(ctx, child)), true)
		_, err := untyped.Get(ctx, "child")
		equal(t, errors.Is(err, capwasm.ErrNotFound), true)
		return nil
	}))
}

func TestFailedCallsHaveTheirReasons(t *testing.T) {
	for code, reason := range map[capwasm.Code]string{
		capwasm.CodeMissingRBAC: "MissingRBAC", capwasm.CodeAPI: "APIError", capwasm.CodeNotSent: "Unreachable", "from-a-later-host": "UnknownOutcome",
	} {
		host := inPass(t, func(ctx context.Context) error {
			_, err := shelves.List(ctx)
			return err
		})
		host.FailNext("list Shelf", code)
		result := host.Reconcile("Rack", subject)
		equal(t, []any{result.Reason, result.Retry}, []any{reason, true})
	}
}

func TestTheWorkloadClusterNeedsItsOwnPermission(t *testing.T) {
	host := inPass(t, func(ctx context.Context) error {
		_, err := shelves.Workload().Get(ctx, "s")
		return err
	})
	host.Workload.Add(shelfKind, "s", `{}`)
	equal(t, host.Reconcile("Rack", subject).Reason, "NotGranted")
	host.Grant(capwasm.Permissions{Workload: []capwasm.Rule{shelfKind.Rule(capwasm.VerbGet)}})
	finish(t, host)
}

func TestASecretsTextIsExactAndAnOptionalKeyMayBeAbsent(t *testing.T) {
	secret := &capwasm.Secret{Data: map[string][]byte{"password": []byte("a b ")}}
	for _, c := range []struct {
		read      func(string) (string, error)
		key, want string
	}{
		{secret.Text, "password", "a b "},
		{secret.Optional, "password", "a b"},
		{secret.Optional, "absent", ""},
	} {
		text, err := c.read(c.key)
		equal(t, err, nil)
		equal(t, text, c.want)
	}
}

func TestSecretsAreTrimmedAndTheirErrorsNamed(t *testing.T) {
	for _, c := range []struct{ namespace, name, key, reason, message string }{
		{"", "s", "token", "Read", "t0k"},
		{"", "s", "url", "InvalidSecret", "key url of Secret s is missing"},
		{"", "s", "binary", "InvalidSecret", "is not UTF-8"},
		{"dc", "none", "token", "SecretNotFound", "Secret none does not exist in dc"},
		{"far", "s", "token", "NotGranted", "get Secret far/s"},
	} {
		host := inPass(t, func(ctx context.Context) error {
			texts, err := capwasm.SecretRef{Namespace: c.namespace, Name: c.name}.Trimmed(ctx, c.key)
			if err != nil {
				equal(t, errors.Is(err, capwasm.ErrNotFound), false)
				return err
			}
			equal(t, texts[c.key], "t0k")
			return capwasm.Wait("Read", texts[c.key])
		})
		host.Grant(capwasm.Permissions{Management: []capwasm.Rule{capwasm.SecretKind.Rule(capwasm.VerbGet)}})
		host.Management.AddSecret("dc/s", map[string]string{"token": "\uFEFF t0k\r\n", "binary": "\xff"})
		result := host.Reconcile("Rack", subject)
		equal(t, result.Reason, c.reason)
		mentions(t, result.Message, c.message)
	}
}

func TestAnObjectThatCannotBeReadIsUpdatedAgainWithoutAConflict(t *testing.T) {
	conditional := shelves.IfUnchanged()
	host := load(t, capwasm.Plugin{
		Controllers: []*capwasm.Controller{capwasm.NewController(rackKind, capwasm.Reconciler[*Rack]{
			Reconcile: func(ctx context.Context, _ *capwasm.Pass, _ *Rack) error {
				shelf := must(shelves.List(ctx))[0]
				for _, note := range []string{"first", "second", "second"} {
					shelf.Spec.Note = note
					equal(t, conditional.Update(ctx, shelf), nil)
				}
				return nil
			},
		})},
		Permissions: capwasm.Permissions{Management: []capwasm.Rule{shelfKind.Rule(capwasm.VerbList, capwasm.VerbPatch)}},
	})
	host.Management.Add(rackKind, subject, `{}`)
	host.Management.Add(shelfKind, "dc/s", `{}`)
	equal(t, finish(t, host).Calls, []string{"list Shelf", "patch Shelf dc/s", "patch Shelf dc/s"})
	equal(t, host.Management.Field("Shelf", "dc/s", "spec.note"), `"second"`)
}
