// Package host is the interface between the SDK and whatever runs a plugin: the real host, through
// package abi, or the fake host of package capwasmtest. It mirrors the WIT.
package host

import (
	"sync/atomic"
	"time"
)

// Host is what a plugin imports. Every error is an [*Error], and JSON is nil for "none".
type Host interface {
	Phase() Phase
	Subject() []byte
	Settings() []byte
	Lane() int
	Cluster(fields []string) ([]byte, error)
	Machine(fields []string) ([]byte, error)
	BootstrapData() (*Bootstrap, error)
	Mark() (Mark, error)
	CheckOwner(what, mark, providerID string) error // empty for "none"
	SetBackend(id string) error
	CheckBackend(id string) (recorded bool, err error)
	ReportBackendUnavailable()
	SetReader(*Reader) error // nil for "none"
	StageEdit(Edit) error
	State() ([]byte, error)
	SetState(state []byte) error
	ClaimAddress(request []byte) ([]byte, error)
	SetNodeProviderID(node []byte, id string) error
	Save() error
	SetCondition(Condition) error
	RemoveCondition(conditionType string)
	SetProvisioned() error
	SetProviderID(id string) error
	SetAddresses(typesAndAddresses []Pair) error
	SetFailureDomain(name string) error
	SetControlPlaneEndpoint(host string, port uint16) error
	SetFailureDomains([]FailureDomain) error
	SetTerminalFailure(reason, message string) error
	BlockMove(blocked bool)
	RequeueAfter(time.Duration)

	Get(Query) ([]byte, error)
	List(Query) (items [][]byte, cursor string, err error)
	Create(query Query, object []byte) ([]byte, error)
	Patch(query Query, patch []byte) ([]byte, error)
	Update(query Query, stored []byte, edit Edit) ([]byte, error)
	Delete(Query) (gone bool, err error)

	Send(Request) (Response, error)

	LastOperation() ([]byte, error)
	CheckOperation(name string) error
	BeginOperation(name string, repeatable bool, data string) error // empty for "none"
	AcceptOperation(job, data string) error                         // empty for "none"
	AbortOperation(refused *bool) error
	ReportJob(state, reason, message string) error
	RestoreOperation(operation []byte) error

	Lock(key string) error
	TryLock(key string) (bool, error)
	Unlock(key string)
	GetFetched(key string, member *string) ([]byte, error)
	PutFetched(key string, value []byte, lifetime time.Duration) error
	FailFetch(key, reason, message string, lifetime time.Duration)

	Log(level Level, message string)
	Event(Event)
	EventOn(Query, Event) error
	Now() time.Time
	Random(length uint32) []byte
	MemoGet(key string) ([]byte, bool)
	MemoSet(key string, value []byte, lifetime time.Duration)
	MemoAdd(key string, value []byte, lifetime time.Duration) bool
}

// Guest is what a plugin exports.
type Guest interface {
	Describe(settings []byte) ([]byte, error)
	Reconcile(controller string) Outcome
}

// Registered is the plugin of this program.
var Registered Guest

// current is global because callers of net/http need not pass on the context of the pass.
var current atomic.Pointer[Host]

// Run runs one pass of guest against h.
func Run(h Host, guest Guest, controller string) Outcome {
	current.Store(&h)
	defer current.Store(nil)
	return guest.Reconcile(controller)
}

// InPass reports whether [Current] may be called.
func InPass() bool { return current.Load() != nil }

// Current returns the host of the running pass, and panics outside a pass.
func Current() Host {
	h := current.Load()
	if h == nil {
		panic("capwasm: the host can be called only during a pass")
	}
	return *h
}
