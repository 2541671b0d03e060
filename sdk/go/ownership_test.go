package capwasm_test

import (
	"context"
	"errors"
	"regexp"
	"testing"

	"capwasm.cluster.x-k8s.io/capwasm"
)

func TestTheMarkIsStoredAtOnceAndNamesTheSubject(t *testing.T) {
	var marks []capwasm.Mark
	host := withRack(t, `{}`, func(_ context.Context, pass *capwasm.Pass, _ *Rack) error {
		marks = append(marks, must(pass.Mark()))
		return nil
	})
	finish(t, host)
	finish(t, host)
	equal(t, marks[1], marks[0])
	both := marks[0].Text + " " + marks[0].Name
	if !regexp.MustCompile("^dc/r1/[0-9a-f]{16} r1-[0-9a-f]{16}$").MatchString(both) {
		t.Errorf("the mark is %s", both)
	}
	equalJSON(t, host.Management.Field("Rack", subject, "metadata.annotations"), `{"capwasm.cluster.x-k8s.io/mark": "`+marks[0].Text+`"}`)
}

func TestOnlyTheMarkOrAKnownProviderIDIsProof(t *testing.T) {
	host := withRack(t, `{"spec": {"providerID": "acme://1"}}`, func(_ context.Context, pass *capwasm.Pass, _ *Rack) error {
		mark := must(pass.Mark())
		for found, want := range map[[2]string]bool{
			{mark.Text, ""}:             true,
			{mark.Name, ""}:             true,
			{"", "acme://1"}:            true,
			{"", "acme://2"}:            false,
			{"", ""}:                    false,
			{"r1-01", "acme://1"}:       false,
			{"other/r1/01", "acme://1"}: false,
		} {
			if got := must(pass.Owns("it", found[0], found[1])); got != want {
				t.Errorf("Owns is %t for %q", got, found)
			}
		}
		equal(t, pass.CheckOwner("it", "other/web/01", "").Error(), "it belongs to another namespace, by its mark")
		err := pass.CheckOwner("the VM", "dc/web/01", "")
		equal(t, errors.Is(err, capwasm.ErrNotOwner), true)
		return err
	})
	result := host.Reconcile("Rack", subject)
	equal(t, result.Reason, "NotOwner")
	mentions(t, result.Message, "the VM belongs to dc/web")
	equal(t, result.Events, nil)
}

func TestADeletionRecordsAnEventForWhatItSkips(t *testing.T) {
	leave := func(_ context.Context, pass *capwasm.Pass, _ *Rack) error {
		equal(t, must(pass.Owns("the VM", "", "")), false)
		return nil
	}
	controller := capwasm.NewController(rackKind, capwasm.Reconciler[*Rack]{Reconcile: leave, Delete: leave})
	controller.Finalizer = rackKind.Finalizer()
	host := load(t, capwasm.Plugin{Controllers: []*capwasm.Controller{controller}})
	host.Management.Add(rackKind, subject, `{}`)
	finish(t, host)
	host.Management.Delete("Rack", subject)
	equal(t, finish(t, host).Events, []string{"Warning NotOwner: the VM has no mark, so somebody else has made it; it is left as it is"})
}

func TestAnotherBackendThanTheRecordedOneCountsAsUnavailable(t *testing.T) {
	answering, recorded := "north", false
	host := withRack(t, `{}`, func(_ context.Context, pass *capwasm.Pass, _ *Rack) (err error) {
		if recorded, err = pass.CheckBackend(answering); err != nil {
			return err
		}
		return pass.SetBackend(answering)
	})
	for _, want := range []bool{false, true} {
		equal(t, finish(t, host).BackendUnavailable, false)
		equal(t, recorded, want)
	}
	answering = "south"
	result := host.Reconcile("Rack", subject)
	equal(t, []any{result.Reason, result.BackendUnavailable}, []any{"WrongBackend", true})
}

func TestAPassCanReportItsBackendUnavailable(t *testing.T) {
	host := withRack(t, `{}`, func(_ context.Context, pass *capwasm.Pass, _ *Rack) error {
		pass.ReportBackendUnavailable()
		return capwasm.Fail("Down", "the backend is down")
	})
	equal(t, host.Reconcile("Rack", subject).BackendUnavailable, true)
}
