package capwasm_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
)

func TestALockKeepsOthersOutAndEndsWithItsPass(t *testing.T) {
	host := withRack(t, `{}`, func(ctx context.Context, pass *capwasm.Pass, _ *Rack) error {
		if err := pass.Lock(ctx, "slots"); err != nil {
			return err
		}
		mentions(t, pass.Lock(ctx, "slots").Error(), "already holds")
		mentions(t, pass.Lock(ctx, strings.Repeat("x", 1025)).Error(), "past 1024 bytes")
		equal(t, must(pass.TryLock("slots")), false)
		pass.Unlock("slots")
		equal(t, must(pass.TryLock("slots")), true)
		return nil
	})
	finish(t, host)
	host.SetLocked("slots", true)
	result := host.Reconcile("Rack", subject)
	equal(t, []any{result.Waiting, result.Reason}, []any{true, "WaitingForLock"})
	host.SetLocked("slots", false)
	finish(t, host)
}

func TestAFetchIsSharedWithinANamespaceUntilItExpiresOrIsForgotten(t *testing.T) {
	fetches := 0
	fetch := func() (map[string]int, error) {
		fetches++
		return map[string]int{"r1": fetches}, nil
	}
	host := withRack(t, `{}`, func(ctx context.Context, _ *capwasm.Pass, rack *Rack) error {
		if rack.Name == "forgetter" {
			return capwasm.ForgetFetch("list")
		}
		own, found, err := capwasm.FetchMember(ctx, "list", rack.Name, time.Minute, fetch)
		equal(t, err, nil)
		return capwasm.Wait("Fetched", fmt.Sprint(own, found, must(capwasm.Fetch(ctx, "list", time.Minute, fetch))))
	})
	for _, key := range []string{"dc/r2", "far/r1", "dc/forgetter"} {
		host.Management.Add(rackKind, key, `{}`)
	}
	seen := func(key string) string { return host.Reconcile("Rack", key).Message }
	equal(t, []string{seen("dc/r2"), seen("dc/r2"), seen(subject)}, []string{"0 false map[r1:1]", "0 false map[r1:1]", "1 true map[r1:1]"})
	equal(t, seen("far/r1"), "2 true map[r1:2]")
	host.Now = host.Now.Add(time.Minute)
	equal(t, seen(subject), "3 true map[r1:3]")
	seen("dc/forgetter")
	equal(t, seen(subject), "4 true map[r1:4]")
}

func TestAFailedFetchIsSharedForTenSecondsAndAWaitIsNot(t *testing.T) {
	failure := capwasm.Wait("Busy", "")
	host := inPass(t, func(ctx context.Context) error {
		_, _, err := capwasm.FetchMember(ctx, "list", "r1", time.Hour, func() (map[string]int, error) { return nil, failure })
		return err
	})
	equal(t, host.Reconcile("Rack", subject).Reason, "Busy")
	failure = capwasm.Fail("Throttled", "slow down")
	equal(t, host.Reconcile("Rack", subject).Retry, true)
	failure = nil
	shared := host.Reconcile("Rack", subject)
	equal(t, []any{shared.Reason, shared.Message, shared.Retry, shared.Delay}, []any{"Throttled", "slow down", false, 10 * time.Second})
	host.Now = host.Now.Add(10 * time.Second)
	finish(t, host)
	finish(t, host) // The nil map is shared as an empty one.
}
