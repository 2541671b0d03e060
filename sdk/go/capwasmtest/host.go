// Package capwasmtest runs a plugin natively, against a fake host.
//
// The fake host refuses any call that the plugin has not declared a permission for. It does not
// wait for gates, write Ready, validate schemas, protect Secrets from deletion or detect copied
// objects, and it stores a mark only when the plugin asks for one. Another namespace's Secret must
// be shared, and the only sharing selectors that it understands are of the form key=value. Its
// cache is never stale.
//
// Passes run one at a time, even in parallel tests, and a panic in a pass is a panic in the test.
package capwasmtest

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"
	"time"

	"capwasm.cluster.x-k8s.io/capwasm"
	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
	"capwasm.cluster.x-k8s.io/capwasm/internal/patch"
)

// running serializes tests, because a program has only one registered plugin and one pass at a
// time.
var running sync.Mutex

// Host is a fake host with one plugin.
type Host struct {
	// Management and Workload are the two clusters that the plugin can reach.
	Management, Workload *Cluster
	// Now is what [capwasm.Pass.Now] returns, and the time by which the memo, shared fetches and the
	// hold of an operation expire.
	Now time.Time
	// Lane is what [capwasm.Pass.Lane] returns.
	Lane int

	t                  testing.TB
	guest              host.Guest
	settings           []byte
	controllers        []controller
	grants             []capwasm.Permissions
	servers            map[string]server
	faults             []fault
	memo               map[string]memoEntry
	fetched            map[string]fetchedEntry
	foreignLocks       map[string]bool
	timing             timing
	usedForeignSecrets map[foreignSecretUse]bool
	readers            map[*entry]*capwasm.Reader
}

type controller struct {
	Group, Kind, Resource, Finalizer string
	WhilePaused, ReadOnly            bool
	Role                             capwasm.Role
}

// Result is a record of what one pass did.
type Result struct {
	// Done, Waiting and Failed say how the pass ended. None is set if no pass ran, because the
	// subject is paused, or is being deleted and lacks the finalizer.
	Done, Waiting, Failed bool
	// Reason and Message are those of the wait or the failure.
	Reason, Message string
	// Retry says that the failure would be retried with backoff.
	Retry bool
	// Delay is the time after which the pass asked to run again, or zero.
	Delay time.Duration
	// Calls lists the reads, writes and requests of the pass, such as "patch Secret default/key"
	// and "POST https://cloud.test/vms".
	Calls []string
	// Events lists the recorded events, in the form "Normal Created: the VM exists".
	Events []string
	// BackendUnavailable says that the pass called ReportBackendUnavailable, reached the wrong
	// backend, or was refused an unshared Secret.
	BackendUnavailable bool
}

// New loads a plugin as [capwasm.Register] would, with settings as they would be in plugin.yaml.
// It fails the test if the plugin cannot describe itself.
func New[Settings any](t testing.TB, build func(Settings) (*capwasm.Plugin, error), settings map[string]any) *Host {
	t.Helper()
	running.Lock()
	defer running.Unlock()
	capwasm.Register(build)
	h := &Host{
		Management: &Cluster{t: t}, Workload: &Cluster{t: t}, Now: time.Now(),
		t: t, guest: host.Registered, settings: encode(t, patch.Apply(nil, settings)),
		servers: map[string]server{}, memo: map[string]memoEntry{},
		fetched: map[string]fetchedEntry{}, foreignLocks: map[string]bool{},
		usedForeignSecrets: map[foreignSecretUse]bool{}, readers: map[*entry]*capwasm.Reader{},
	}
	data, err := h.guest.Describe(h.settings)
	if err != nil {
		t.Fatalf("the plugin cannot describe itself: %v", err)
	}
	description := struct {
		Controllers []controller
		Permissions capwasm.Permissions
		Operations  timing
	}{Operations: defaultTiming}
	if err := json.Unmarshal(data, &description); err != nil {
		t.Fatal(err)
	}
	if err := description.Operations.check(); err != nil {
		t.Fatal(err)
	}
	h.controllers, h.timing = description.Controllers, description.Operations
	h.Grant(description.Permissions)
	for _, controller := range h.controllers {
		h.Grant(controller.impliedPermissions())
	}
	return h
}

// Reconcile runs one pass over the object of this kind whose key is "namespace/name".
func (h *Host) Reconcile(kind, key string) Result {
	h.t.Helper()
	for _, controller := range h.controllers {
		if controller.Kind == kind {
			return h.reconcile(controller, h.Management.must(kind, key))
		}
	}
	h.t.Fatalf("the plugin has no controller for %s", kind)
	return Result{}
}

func (h *Host) reconcile(c controller, subject *entry) Result {
	p := &pass{Host: h, controller: c, subject: subject, locks: map[string]bool{}}
	held := subject.hasFinalizer(c.Finalizer)
	switch {
	case subject.isDeleting() && c.Finalizer != "" && !held:
		return Result{}
	case p.isPaused() && !c.WhilePaused:
		return Result{}
	case p.isPaused():
		p.phase = host.Paused
	case subject.isDeleting():
		p.phase = host.Deleting
	case c.Finalizer != "" && !held:
		h.Management.setFinalizer(subject, c.Finalizer, true)
	}

	running.Lock()
	defer running.Unlock()
	outcome := host.Run(p, h.guest, capwasm.Kind{Group: c.Group, Name: c.Kind}.String())
	p.finishOperation(&outcome)
	p.write()
	if outcome.Delay != nil {
		p.RequeueAfter(*outcome.Delay)
	}
	result := p.result
	result.Done, result.Waiting, result.Failed = outcome.Ending == host.Done, outcome.Ending == host.Waiting, outcome.Ending == host.Failed
	result.Reason, result.Message, result.Retry = outcome.Reason, outcome.Message, outcome.Retry
	if result.Done && p.phase == host.Deleting && held {
		h.Management.setFinalizer(subject, c.Finalizer, false)
	}
	return result
}

type fault struct {
	prefix string
	code   capwasm.Code
}

// FailNext fails the next call that starts with prefix, as spelt in [Result.Calls]. With
// [capwasm.CodeUnknownOutcome] the call takes effect and its reply is lost. With any other code
// it has no effect.
func (h *Host) FailNext(prefix string, code capwasm.Code) {
	h.faults = append(h.faults, fault{prefix, code})
}

// attempt records a call and makes it, unless the test has injected a fault for it.
func (p *pass) attempt(call string, effect func() error) error {
	p.result.Calls = append(p.result.Calls, call)
	for i, fault := range p.faults {
		if strings.HasPrefix(call, fault.prefix) {
			p.faults = append(p.faults[:i], p.faults[i+1:]...)
			if fault.code == capwasm.CodeUnknownOutcome {
				_ = effect() // Its error is lost with the reply.
			}
			return refusal(fault.code, "%s: failed by the test", call)
		}
	}
	return effect()
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
