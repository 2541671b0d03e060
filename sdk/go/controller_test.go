package capwasm_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/capwasmtest"
)

func TestOnlyTheEditsOfASubjectAreWritten(t *testing.T) {
	for name, c := range map[string]struct {
		before      string
		edit        func(*Rack)
		path, after string
	}{
		"unknown fields and large integers survive, and no default is written": {
			`{"spec": {"unknown": 9007199254740993}}`,
			func(r *Rack) { r.Spec.Note = fmt.Sprint(r.Spec.Size) },
			"spec", `{"unknown": 9007199254740993, "note": "42"}`,
		},
		"a stored zero beats the default": {
			`{"spec": {"size": 0}}`,
			func(r *Rack) { r.Spec.Size += 9007199254740993 },
			"spec", `{"size": 9007199254740993}`,
		},
		"items keep their unknown fields": {
			`{"spec": {"slots": [{"name": "a", "x": 1}, {"name": "b", "x": 2}, {"name": "c", "x": 3}]}}`,
			func(r *Rack) { r.Spec.Slots = []Slot{{"c", false}, {"a", true}, {"d", false}} },
			"spec.slots", `[{"name": "c", "x": 3}, {"name": "a", "used": true, "x": 1}, {"name": "d"}]`,
		},
		"a nil pointer removes all": {
			`{"spec": {"holder": {"name": "a", "uid": "1"}}}`,
			func(r *Rack) { r.Spec.Holder = nil },
			"spec", `{}`,
		},
		"a struct that becomes zero keeps what others wrote": {
			`{"status": {"count": 1, "unknown": true}}`,
			func(r *Rack) { r.Status.Count = 0 },
			"status", `{"unknown": true}`,
		},
		"a struct that becomes zero goes if nothing is left": {
			`{"spec": {"spare": {"name": "a"}}}`,
			func(r *Rack) { r.Spec.Spare = Slot{} },
			"spec", `{}`,
		},
		"a struct that becomes zero in an item keeps what others wrote": {
			`{"spec": {"bays": [{"name": "a", "slot": {"used": true, "x": 1}}, {"name": "b", "slot": {"used": true}}]}}`,
			func(r *Rack) { r.Spec.Bays[0].Slot, r.Spec.Bays[1].Slot = Slot{}, Slot{} },
			"spec.bays", `[{"name": "a", "slot": {"x": 1}}, {"name": "b"}]`,
		},
		"labels can be added where there were none": {
			`{}`,
			func(r *Rack) { r.Labels["a"] = "b" },
			"metadata.labels", `{"a": "b"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			host := withRack(t, c.before, func(_ context.Context, _ *capwasm.Pass, rack *Rack) error {
				c.edit(rack)
				return errors.New("a failure keeps the edits")
			})
			host.Reconcile("Rack", subject)
			equalJSON(t, host.Management.Field("Rack", subject, c.path), c.after)
		})
	}
}

func TestRemovingTheLastLabelKeepsOneAddedConcurrently(t *testing.T) {
	var host *capwasmtest.Host
	host = withRack(t, `{"metadata": {"labels": {"mine": "1"}}}`, func(_ context.Context, _ *capwasm.Pass, rack *Rack) error {
		delete(rack.Labels, "mine")
		host.Management.Patch("Rack", subject, `{"metadata": {"labels": {"theirs": "2"}}}`)
		return nil
	})
	finish(t, host)
	equalJSON(t, host.Management.Field("Rack", subject, "metadata.labels"), `{"theirs": "2"}`)
}

func TestAPanicKeepsOnlyWhatWasSaved(t *testing.T) {
	host := withRack(t, `{}`, func(ctx context.Context, pass *capwasm.Pass, rack *Rack) error {
		rack.Status.Count = 1
		equal(t, pass.Save(ctx), nil)
		rack.Status.Count++
		panic(rack.Status.Count)
	})
	defer func() {
		equal(t, recover(), 2)
		equal(t, host.Management.Field("Rack", subject, "status.count"), "1")
	}()
	host.Reconcile("Rack", subject)
}

func TestEachPhaseHasItsStep(t *testing.T) {
	waits := func(reason string) step {
		return func(context.Context, *capwasm.Pass, *Rack) error { return capwasm.Wait(reason, "") }
	}
	controller := capwasm.NewController(rackKind, capwasm.Reconciler[*Rack]{Reconcile: waits("Live"), Delete: waits("Deleting"), Paused: waits("Idle")})
	controller.Finalizer = rackKind.Finalizer()
	host := load(t, capwasm.Plugin{Controllers: []*capwasm.Controller{controller}})
	host.Management.Add(rackKind, subject, `{}`)
	equal(t, host.Reconcile("Rack", subject).Reason, "Live")
	host.Management.Delete("Rack", subject)
	equal(t, host.Reconcile("Rack", subject).Reason, "Deleting")
	host.Management.Patch("Rack", subject, `{"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}`)
	equal(t, host.Reconcile("Rack", subject).Reason, "Idle")
	equal(t, host.Management.Field("Rack", subject, "metadata.finalizers"), `["rack.dc.test"]`)
}

func TestErrorsBecomeOutcomes(t *testing.T) {
	type result = capwasmtest.Result
	booting, stuck := capwasm.Poll("Booting", "soon", time.Minute), capwasm.NoRetry("Stuck", "permanent")
	for _, c := range []struct {
		err  error
		want result
	}{
		{errors.New("odd"), result{Failed: true, Reason: "ReconcileFailed", Message: "odd", Retry: true}},
		{fmt.Errorf("step: %w", stuck), result{Failed: true, Reason: "Stuck", Message: "step: permanent"}},
		{capwasm.Fail("Outer", "%w", stuck), result{Failed: true, Reason: "Outer", Message: "permanent", Retry: true}},
		{fmt.Errorf("step: %w", booting), result{Waiting: true, Reason: "Booting", Message: "soon", Delay: time.Minute}},
		{errors.Join(capwasm.Wait("Idle", ""), booting), result{Waiting: true, Reason: "Idle", Delay: time.Minute}},
		{errors.Join(booting, stuck), result{Failed: true, Reason: "Stuck", Message: "soon\npermanent", Retry: true}},
		{
			&net.OpError{Op: "dial", Err: errors.New("refused")},
			result{Failed: true, Reason: "ReconcileFailed", Message: "dial: refused; a plugin has no sockets, so give the client a capwasm.Transport", Retry: true},
		},
		{
			errors.New(`list: Get "https://a.test/v?key=hunter2": EOF; see "https://a.test/?help"`),
			result{Failed: true, Reason: "ReconcileFailed", Message: `list: Get "https://a.test/v": EOF; see "https://a.test/?help"`, Retry: true},
		},
	} {
		equal(t, inPass(t, func(context.Context) error { return c.err }).Reconcile("Rack", subject), c.want)
	}
}

func TestASubjectOfTheWrongShapeIsNamed(t *testing.T) {
	result := withRack(t, `{"spec": {"size": "big"}}`, nil).Reconcile("Rack", subject)
	equal(t, result.Reason, "InvalidObject")
	mentions(t, result.Message, "Rack r1")
	mentions(t, result.Message, "spec.size")
}

func TestConditionsEventsAndTheMemoReachTheHost(t *testing.T) {
	host := withRack(t, `{}`, func(_ context.Context, pass *capwasm.Pass, rack *Rack) error {
		_, known := rack.Condition("Wired")
		pass.Event(capwasm.EventNormal, "Seen", fmt.Sprint(known, pass.MemoAdd("key", nil, time.Hour)))
		return pass.SetCondition(capwasm.Condition{Type: "Wired", Status: capwasm.ConditionTrue})
	})
	equal(t, finish(t, host).Events, []string{"Normal Seen: false true"})
	equal(t, finish(t, host).Events, []string{"Normal Seen: true false"})
	host.Now = host.Now.Add(time.Hour)
	equal(t, finish(t, host).Events, []string{"Normal Seen: true true"})
}
